"""Renders the answers: tables for the terminal, and pages and charts to print."""
