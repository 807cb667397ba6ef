"""Shared by blasting and backfill: amounts, planned rows, coverage and the site's margins."""
