"""Airblast: overpressure against cube-root scaled distance."""

from studies import blasting, main

STUDY = blasting.blast_study("airblast", "Airblast", blasting.OVERPRESSURE, blasting.AIRBLAST)

if __name__ == "__main__":
    main(STUDY)
