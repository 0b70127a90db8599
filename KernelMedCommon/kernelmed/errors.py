"""The one error that means: the input is at fault, and this is why."""


class InputError(ValueError):
    """Bad input, with a message for the user.

    The template is kept apart from its values so that a widget can translate it.
    """

    def __init__(self, template: str, /, **values: object) -> None:
        super().__init__(template.format(**values) if values else template)
        self.template = template
        self.values = values
