"""What SQLite and PostgreSQL share. Each fills in the abstract classes of `database`."""
