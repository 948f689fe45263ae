"""The interactive prompts of `camtuner init`: certificate confirmation and credentials."""

import os
from dataclasses import dataclass

import typer

from camtuner.cli.common import read_password_variable
from camtuner.core.errors import CamtunerError, InvalidInputError


@dataclass(frozen=True)
class Prompter:
    """Prompts the user if `is_interactive`. Otherwise, it relies on options and environment variables alone."""

    is_interactive: bool
    is_add_on: bool = False
    """Whether the Home Assistant add-on runs the command. Its user can set options, but no environment variables."""

    @property
    def retry_instruction(self) -> str:
        """The clause of an error message that tells the user how to repeat `init`."""
        return "set the option `command` to `init`" if self.is_add_on else "run this again"

    def describe_password_source(self, variable_name: str) -> str:
        """Returns `variable_name`, or in the add-on the option that sets it, which has the same name in lower case."""
        return f"the add-on's option `{variable_name.lower()}`" if self.is_add_on else variable_name

    def confirm_certificate(self, device_possessive: str, remedy_template: str, fingerprint: str) -> None:
        """Prints an untrusted certificate's fingerprint, and raises `CamtunerError` unless the user accepts it.

        `device_possessive` is a phrase such as "the camera's". `remedy_template` is the advice for a non-interactive
        run, with `{}` for the fingerprint.
        """
        hex_bytes = [fingerprint[index : index + 2] for index in range(0, len(fingerprint), 2)]
        formatted_fingerprint = ":".join(hex_bytes).upper()
        print(
            f"No authority vouches for {device_possessive} certificate. "
            f"Its SHA-256 fingerprint is\n  {formatted_fingerprint}",
            flush=True,
        )
        if not self.is_interactive:
            remedy = remedy_template.format(fingerprint)
            raise InvalidInputError(f"If {device_possessive} own page shows the same, {remedy}")
        if not typer.confirm(f"Does {device_possessive} own page show the same?"):
            raise CamtunerError("The certificate was not accepted, so no login was sent and nothing was written.")

    def get_credentials(self, username: str | None, password_env: str | None) -> tuple[str | None, str | None]:
        """Returns the camera's user name and password, or (None, None) if it has no login.

        The password is read from the environment variable `password_env`. An interactive run prompts for what is
        missing. Raises `InvalidInputError` if only one of the two is available, or if the password is invalid.
        """
        if self.is_interactive and not username:
            username = typer.prompt("Its user name (none if it has no login)", "", show_default=False).strip()
        can_prompt_for_password = bool(username) and self.is_interactive
        if bool(username) != bool(password_env) and not can_prompt_for_password:
            raise InvalidInputError("Give --username and --password-env together.")
        if not username:
            return None, None
        if password_env:
            return username, _validate_password(read_password_variable(password_env, "--password-env"))
        return username, _validate_password(typer.prompt("Its password", hide_input=True))

    def get_optional_password(self, prompt: str, variable_name: str | None) -> str | None:
        """Returns the password in the environment variable if that is set, or else prompts for it.

        Returns None if the user skips the prompt, or cannot be prompted.
        """
        password = os.environ.get(variable_name or "")
        if not password and self.is_interactive:
            password = typer.prompt(f"{prompt} (Enter to skip)", "", hide_input=True, show_default=False)
        return _validate_password(password) if password else None


def _validate_password(password: str) -> str:
    """Returns `password`. Raises `InvalidInputError` if it is blank or contains a control character."""
    if not password.isprintable() or not password.strip():
        raise InvalidInputError(
            "The password is blank, or holds a line break or another control character. Type it again."
        )
    return password
