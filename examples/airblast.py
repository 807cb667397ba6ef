"""Airblast from a coal highwall, starting from USBM RI 8485's law for such blasts."""

from dataclasses import replace

from studies import blasting, main

HIGHWALL = replace(blasting.AIRBLAST, K=0.536, b=0.794, scatter=0.63)
STUDY = blasting.blast_study("highwall", "Highwall airblast", blasting.OVERPRESSURE, HIGHWALL)

if __name__ == "__main__":
    main(STUDY)
