from studies.cli.main import main
from studies.backfill import STUDY

if __name__ == "__main__":
    main(STUDY)
