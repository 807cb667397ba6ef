"""What every field needs to answer a question: amounts, planned rows and coverage."""
