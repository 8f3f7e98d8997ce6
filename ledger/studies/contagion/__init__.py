"""The contagion study: does a claim survive because it is true, or because it is stated confidently?"""
