"""Translating the texts that come from the `kernelmed` package and the logic, which cannot use Slicer's `tr`."""

from slicer.i18n import translate

from kernelmed.errors import InputError


def translated(text: str) -> str:
    return str(translate("kernelmed", text))


def messageOf(error: InputError) -> str:
    template = translated(error.template)
    try:
        return template.format(**error.values) if error.values else template
    except (KeyError, IndexError, ValueError):  # a translation that altered a placeholder
        return str(error)
