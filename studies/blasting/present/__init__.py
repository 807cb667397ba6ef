"""Renders the answers: tables for the terminal, pages and charts to print, and the report."""
