from studies.airblast import STUDY
from studies.cli.main import main

if __name__ == "__main__":
    main(STUDY)
