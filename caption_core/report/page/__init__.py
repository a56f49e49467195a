"""The self-contained HTML page: its data, its assembly, and its template, styles and scripts."""
