"""The methods that explain a fitted model, or hand it to another library."""


class Explains:
    pass
