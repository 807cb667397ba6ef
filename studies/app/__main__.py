from studies.app.command import serve

if __name__ == "__main__":
    serve()
