from studies.cli.main import main
from studies.general import STUDY

if __name__ == "__main__":
    main(STUDY)
