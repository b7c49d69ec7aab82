"""Reading users' columns, tables and reports into checked arrays."""
