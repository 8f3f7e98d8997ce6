"""What a study is: its definition, its files, its plan and its tables of items."""
