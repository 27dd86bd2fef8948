"""Evidence clips and single frames."""
