"""The SQL schema's history, run by Alembic."""
