"""The `camtuner qtable` commands, which show, plot, export and import the policy that an agent has learnt."""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Annotated

import typer

from camtuner.agent.policy_file import encode_policy, read_policy
from camtuner.agent.policy_store import PolicyStore, get_subject, load_initial_policy
from camtuner.cli.common import DEFAULT_CONFIG_PATH, CameraOption, ConfigOption, JsonOption, print_json
from camtuner.cli.qtable_output import ExperienceCounts, PolicySource, count_experience, print_source, summarize_source
from camtuner.config.camera import CameraConfig
from camtuner.config.loading import load_config
from camtuner.config.schema import Config
from camtuner.control.memory import LightingMemory
from camtuner.core.errors import CamtunerError, InvalidInputError
from camtuner.daemon.device_state import load_memory, migrate_exposure_weights
from camtuner.daemon.subject_state import load_subject_history
from camtuner.scene.subjects.model import SubjectHistory
from camtuner.store import Store
from camtuner.store.commands import Command, execute_commands
from camtuner.store.status import UNASSESSED

app = typer.Typer(
    help="Show, plot, export or import a policy, which holds what the agent has learnt.", no_args_is_help=True
)

PolicyFileArgument = Annotated[
    Path | None, typer.Argument(metavar="POLICY", help="A policy file to read instead of a configured camera's policy.")
]
PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@app.command("show")
def show_policy(
    file: PolicyFileArgument = None,
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a policy's preferred image and exposure settings in each lighting condition, and how much experience they
    rest on.
    """
    if file:
        sources = [PolicySource(str(file), read_policy(file))]
    else:
        config = load_config(config_path)
        sources = _load_sources(config, config.select_cameras(camera_name))
    if as_json:
        print_json([summarize_source(source) for source in sources])
        return
    for index, source in enumerate(sources):
        if index:
            print()
        print_source(source)


@app.command("plot")
def plot_policy(
    file: PolicyFileArgument = None,
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The .png, .svg or .pdf file to write.")
    ] = Path("qtable.png"),
) -> None:
    """Plot a policy's values and its path over brightness and contrast. The plot covers the twelve lighting conditions
    with the most experience. The command fails if the policy has learnt nothing.
    """
    from camtuner.agent.plot import plot_values

    if output.suffix.lower() not in PLOT_SUFFIXES:
        raise InvalidInputError(f"Cannot draw to {output}. End its name with one of {', '.join(PLOT_SUFFIXES)}.")
    source = PolicySource(file.name, read_policy(file)) if file else _load_source(config_path, camera_name)
    policy = source.policy
    if not policy.agent.experiences:
        raise CamtunerError(
            f"{source.name} has learnt nothing yet of the picture controls, so there is nothing to draw. "
            "Let `camtuner run` work first."
        )
    title = f"{source.name}: {policy.name} policy for {policy.analytic}"
    try:
        plot_values(policy.agent, title, output, source.assessment, source.record)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {output} ({error.strerror}). Choose another path.") from error
    print(f"Drew {output}.")


@app.command("export")
def export_policy(
    output: Annotated[Path, typer.Argument(metavar="POLICY", help="The file to create.")],
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
) -> None:
    """Write a camera's policy to a new file. The file holds the weights for the image and exposure controls, and no
    image, address or password. The command fails if nothing has been learnt yet.
    """
    source = _load_source(config_path, camera_name)
    if not (source.policy.agent.experiences or count_experience(source.policy).exposure_trial_count):
        raise CamtunerError(
            f"{source.name} has learnt nothing yet, so there is nothing to export. Let `camtuner run` work first."
        )
    try:
        with output.open("xb") as file:
            file.write(encode_policy(source.policy))
    except OSError as error:
        raise InvalidInputError(f"Cannot create {output} ({error.strerror}). Choose another name.") from error
    print(f"Wrote the policy of {source.name} to {output}.")


@app.command("import")
def import_policy(
    file: Annotated[Path, typer.Argument(metavar="POLICY", help="A file from `qtable export` or `pretrain`.")],
    config_path: ConfigOption = DEFAULT_CONFIG_PATH,
    camera_name: CameraOption = None,
    assume_yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Do not ask, even if the old policy has more experience.")
    ] = False,
) -> None:
    """Replace a camera's policy with the one in a file. The old policy is kept as a file in the state directory. If it
    has more decisions or exposure trials than the new one, the command warns you and, at a terminal, asks first. Tuning
    starts again from your settings.
    """
    config = load_config(config_path)
    camera_config = config.select_single_camera(camera_name)
    policy = read_policy(file, get_subject(camera_config))

    def save_without_daemon(_: Command) -> str:
        """Saves the imported policy directly, when no daemon is running, and returns the message for the user."""
        policy_store.save_policy(policy)
        return "The daemon will use it from its next start."

    with closing(Store(config.state_dir)) as store:
        policy_store = PolicyStore(store, camera_config)
        policy_store.check_compatible(policy)
        old_counts = ExperienceCounts(0, 0)
        with suppress(CamtunerError):  # A damaged policy is one reason to import another.
            old_counts = count_experience(policy_store.load_policy())
        new_counts = count_experience(policy)
        if old_counts.exceeds(new_counts):
            print(_describe_experience_loss(camera_config.name, old_counts, file, new_counts), file=sys.stderr)
            if sys.stdin.isatty() and not (
                assume_yes or typer.confirm("Replace the more experienced policy?", err=True)
            ):
                raise CamtunerError("Nothing was changed.")
        if old_data := policy_store.read_data():
            backup_path = config.state_dir / f"replaced-{time.time_ns()}.policy"
            store.directory.write_file(backup_path.name, old_data)
            print(f"The policy that it replaces is kept as {backup_path}.")
        command = Command(camera_config.name, "import", encode_policy(policy))
        (result,) = execute_commands(store, [command], save_without_daemon)
    if isinstance(result, CamtunerError):
        raise result
    print(f"Imported {file} for {camera_config.name}. {result}")


def _describe_experience_loss(
    camera_name: str, old_counts: ExperienceCounts, policy_path: Path, new_counts: ExperienceCounts
) -> str:
    """Returns the warning that the camera's current policy has more experience than the one in `policy_path`."""
    old_text = f"{old_counts.decision_count} decisions"
    new_text = str(new_counts.decision_count)
    if old_counts.exposure_trial_count or new_counts.exposure_trial_count:
        old_text += f" and {old_counts.exposure_trial_count} exposure trials"
        new_text += f" and {new_counts.exposure_trial_count}"
    return f"{camera_name} has learnt from {old_text} on its camera, and {policy_path} from {new_text}."


def _load_source(config_path: Path, camera_name: str | None) -> PolicySource:
    """Returns a `PolicySource` with the policy and stored state of `camera_name`, or of the only camera if that is
    None.
    """
    config = load_config(config_path)
    return _load_sources(config, [config.select_single_camera(camera_name)])[0]


def _load_sources(config: Config, cameras: Sequence[CameraConfig]) -> list[PolicySource]:
    """Returns a `PolicySource` of each camera's policy and stored state, or its initial policy without a store."""
    if not Store.has_state_files(config.state_dir):
        return [PolicySource(camera.name, load_initial_policy(camera), camera) for camera in cameras]
    sources = []
    with closing(Store(config.state_dir)) as store:
        is_daemon_running = store.directory.is_in_use()
        for camera in cameras:
            policy = PolicyStore(store, camera).load_policy()
            record = store.find_record(camera.name, camera.address)
            status = store.load_status(camera.name)
            assessment = status.assessment if status and is_daemon_running else UNASSESSED
            if record:
                migrate_exposure_weights(store, record, camera, policy)
            memory = load_memory(store, record) if record else LightingMemory()
            subjects = load_subject_history(store, record) if record else SubjectHistory()
            sources.append(PolicySource(camera.name, policy, camera, record, assessment, memory, subjects))
    return sources
