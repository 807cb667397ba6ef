from studies.samples.command import samples

if __name__ == "__main__":
    samples()
