"""The private names of other libraries that we rely on: one module for each library."""
