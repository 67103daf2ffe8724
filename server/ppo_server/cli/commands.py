"""Each command's options. Their work is imported when it is asked for, so that --help is fast."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option, Typer

from ppo_server.exports.formats import Format

app = Typer(
    help="Train PPO live: watch, pause, retune, fork and compare. With no command, it serves.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

# fmt: off
RUN_HELP = "A run's id or name, or the start of one."
Data = Annotated[Path | None, Option(
    metavar="DIR", help="The data directory; by default PPOSCOPE_DATA, or a per-user one.")]
Imports = Annotated[list[str] | None, Option(
    "--import", metavar="FILE_OR_MODULE", help="Code that registers environments. Repeatable.")]
Env = Annotated[str | None, Argument(metavar="ENV", help="A registered environment's id.")]
Preset = Annotated[str | None, Option(
    metavar="NAME", help="Named settings to start from, such as cartpole or lunarlander.")]
File = Annotated[Path | None, Option(
    "--config", metavar="FILE", exists=True, dir_okay=False,
    help="YAML or JSON settings, a recipe, or RL Zoo's ppo.yml.")]
Assignments = Annotated[list[str] | None, Option(
    "--set", metavar="KEY=VALUE", help="One setting, or env_kwargs.NAME=VALUE. Repeatable.")]
Name = Annotated[str | None, Option(metavar="TEXT", help="What to call it.")]
Project = Annotated[str | None, Option(metavar="NAME", help="The project of the runs.")]
Pace = Annotated[float | None, Option(metavar="N", help="At most this many updates a second.")]
Update = Annotated[str | None, Option(
    metavar="N|best", help="Take the policy after this update, or the best evaluated one.")]
Metric = Annotated[str, Option(
    metavar="KEY", help="What to rank and judge by, such as success_rate.")]
Direction = Annotated[Literal["maximize", "minimize"] | None, Option(
    help="By default minimize for a loss, an error, a cost or a distance.")]
InitFrom = Annotated[str | None, Option(
    metavar="RUN[@UPDATE]",
    help="Start from this run's weights (UPDATE may be best), or from an SB3 model.zip.")]


@app.command()
def serve(
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    allow_host: Annotated[list[str] | None, Option(
        metavar="NAME", help="A host name to accept beside loopback ones. Repeatable.")] = None,
    allow_origin: Annotated[list[str] | None, Option(
        metavar="URL", help="The address of a proxy that rewrites Host. Repeatable.")] = None,
    root_path: Annotated[str, Option(
        metavar="PATH", help="The path prefix under which a proxy serves the page.")] = "",
    data: Data = None,
    imports: Imports = None,
    no_browser: Annotated[bool, Option(
        "--no-browser", help="Open no browser, and start no demo run.")] = False,
    ray: Annotated[str | None, Option(
        metavar="ADDRESS", help="Run the workers on this Ray cluster.")] = None,
    cores: Annotated[int | None, Option(
        metavar="N", min=1, help="Runs at full speed at once; by default, one a core.")] = None,
) -> None:
    """Start the server and open the dashboard."""
    from ppo_server.cli import serving
    from ppo_server.runtime.data_directory import DataDirectory
    from ppo_server.runtime.options import ServerOptions, parse_origin, parse_root_path

    options = ServerOptions(
        DataDirectory(data), host, port, imports=tuple(imports or ()),
        allowed_hosts=tuple(allow_host or ()), ray=ray, cores=cores, demo=not no_browser,
        allowed_origins=tuple(map(parse_origin, allow_origin or ())),
        root_path=parse_root_path(root_path))
    serving.serve(options, open_browser=not no_browser)


@app.command()
def train(
    env: Env = None, preset: Preset = None, file: File = None, assignments: Assignments = None,
    name: Name = None, project: Project = None, pace: Pace = None, init_from: InitFrom = None,
    resume: Annotated[str | None, Option(metavar="RUN", help="Resume a paused run.")] = None,
    imports: Imports = None, data: Data = None,
) -> None:
    """Train one run, which also shows in the dashboard."""
    from ppo_server.cli import training

    target = training.ServerTarget(data, imports or [])
    if resume:
        _reject_other_options(
            "--resume", env, preset, file, assignments, name, project, pace, init_from)
        training.resume(target, resume)
    else:
        settings = training.read_options(env, preset, file, assignments or [])
        training.train(target, settings.request(name, pace, project), init_from)


@app.command()
def sweep(
    env: Env = None,
    vary: Annotated[list[str] | None, Option(
        metavar="KEY=V1,V2", help="A setting and its values. Repeat it for a grid.")] = None,
    seeds: Annotated[int, Option(metavar="N", min=1, help="Seeds for each combination.")] = 5,
    preset: Preset = None, file: File = None, assignments: Assignments = None,
    parent: Annotated[str | None, Option(
        "--from", metavar="RUN", help="Start every run as a fork of this one.")] = None,
    at: Annotated[int | None, Option(
        metavar="N", min=0, help="The update to fork at; by default the latest.")] = None,
    name: Name = None, project: Project = None, pace: Pace = None, init_from: InitFrom = None,
    metric: Metric = "episode_return",
    direction: Direction = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only check and count the runs.")] = False,
    resume: Annotated[str | None, Option(metavar="SWEEP", help="Resume a paused one.")] = None,
    imports: Imports = None, data: Data = None,
) -> None:
    """Train every combination of some settings over several seeds."""
    from ppo_server.cli import sweeping, task_results, training

    criterion = task_results.Criterion(metric, direction)
    target = training.ServerTarget(data, imports or [])
    if resume:
        _reject_other_options(
            "--resume", env, vary, preset, file, assignments, parent, name, pace, dry_run,
            init_from, project)
        sweeping.resume(target, resume, criterion)
        return
    if parent:
        _reject_other_options("--from", env, preset, file, init_from)
    elif at is not None:
        raise BadParameter("needs --from RUN.", param_hint="--at")
    settings = training.read_options(env, preset, file, assignments or [])
    plan = sweeping.Plan(settings, vary or [], seeds, parent, at, name, pace, init_from, project)
    if dry_run:
        sweeping.preview(target, plan)
    else:
        sweeping.sweep(target, plan, criterion)


@app.command()
def search(
    env: Env = None,
    space: Annotated[list[str] | None, Option(
        metavar="KEY=VALUES", help="LOW:HIGH, log:LOW:HIGH or V1,V2. Repeatable.")] = None,
    trials: Annotated[int, Option(metavar="N", min=1, help="Configurations to try.")] = 40,
    confirm_seeds: Annotated[int, Option(
        metavar="N", min=1, help="Fresh seeds for the best and the starting settings.")] = 5,
    metric: Metric = "episode_return", direction: Direction = None,
    no_prune: Annotated[bool, Option("--no-prune", help="Train every trial to its end.")] = False,
    preset: Preset = None, file: File = None, assignments: Assignments = None,
    name: Name = None, project: Project = None, pace: Pace = None, init_from: InitFrom = None,
    resume: Annotated[str | None, Option(metavar="SEARCH", help="Resume a paused one.")] = None,
    imports: Imports = None, data: Data = None,
) -> None:
    """Search ranges of settings, and confirm the best on fresh seeds."""
    from ppo_server.cli import searching, training
    from ppo_server.cli.assignments import parse_space_options

    target = training.ServerTarget(data, imports or [])
    if resume:
        _reject_other_options(
            "--resume", env, space, trials != 40, confirm_seeds != 5, metric != "episode_return",
            direction, no_prune, preset, file, assignments, name, project, pace, init_from)
        searching.resume(target, resume)
        return
    request = training.read_options(env, preset, file, assignments or []).request(
        name, pace, project)
    request |= {
        "space": parse_space_options(space or []), "trials": trials, "confirm_seeds": confirm_seeds,
        "metric": metric, "direction": direction, "prune": not no_prune}
    searching.search(target, request, init_from)


@app.command("run", context_settings={"allow_interspersed_args": False})
def run_script(
    command: Annotated[list[str], Argument(
        metavar="SCRIPT [ARGS...]", help="A Python file, and its own arguments.")],
    name: Name = None,
    project: Project = None,
    url: Annotated[str | None, Option(
        metavar="ADDRESS", help="A server elsewhere. It needs PPOSCOPE_TOKEN.")] = None,
    data: Data = None,
) -> None:
    """Run an unedited script, and attach each Stable-Baselines3 PPO in it."""
    from pposcope.launcher import start

    try:
        start.run_script(command, name, project, data, url)
    except ValueError as error:
        raise BadParameter(str(error)) from None


@app.command("list")
def list_runs(
    as_json: Annotated[bool, Option("--json", help="Print them as the API does.")] = False,
    project: Project = None, data: Data = None,
) -> None:
    """List the runs."""
    from ppo_server.cli import listing

    listing.list_runs(data, project, as_json)


@app.command("eval")
def evaluate(
    run: Annotated[str, Argument(metavar="RUN", help=RUN_HELP)],
    episodes: Annotated[int, Option(metavar="N", min=1, help="Episodes to play.")] = 10,
    sample: Annotated[bool, Option("--sample", help="Sample actions, as in training.")] = False,
    seed: Annotated[int, Option(metavar="N", min=0, help="Fixes the episodes.")] = 0,
    update: Update = None, imports: Imports = None, data: Data = None,
) -> None:
    """Play seeded episodes, and print the mean return."""
    from ppo_server.cli import results
    from ppo_server.cli.progress_bar import show_request_progress
    from ppo_server.client import Client

    selector = _parse_update(update)
    with Client.hosted(data, imports or [], warm=False) as client:
        handle = client.run(run)
        with show_request_progress():
            evaluation = handle.evaluate(episodes, greedy=not sample, seed=seed, update=selector)
    results.print_evaluation(handle.state, evaluation)


@app.command()
def export(
    runs: Annotated[list[str], Argument(metavar="RUN...", help=RUN_HELP)],
    format: Annotated[Format, Option(help="What to write.")] = "csv",
    out: Annotated[Path | None, Option(
        metavar="PATH", help="A file or a directory. Without it, text is printed.")] = None,
    force: Annotated[bool, Option("--force", help="Replace files that exist.")] = False,
    metric: Annotated[str | None, Option(
        metavar="KEY", help="What a summary or a report ranks and judges by.")] = None,
    direction: Direction = None, update: Update = None, imports: Imports = None, data: Data = None,
) -> None:
    """Write records, TensorBoard events, policies, recipes, a summary or an HTML report."""
    from ppo_server.cli import results
    from ppo_server.cli.progress_bar import show_request_progress
    from ppo_server.client import Client

    if update is not None and format != "policy":
        raise BadParameter("only goes with --format policy.", param_hint="--update")
    if (metric or direction) and format not in ("summary", "html"):
        option = "--metric" if metric else "--direction"
        raise BadParameter("only goes with --format summary or html.", param_hint=option)
    selector = _parse_update(update)
    with Client.hosted(data, imports or [], warm=False) as client, show_request_progress():
        results.export(
            client, client.find_runs(runs), format, out, force,
            update=selector, metric=metric, direction=direction)


@app.command()
def share(
    revoke: Annotated[bool, Option("--revoke", help="Invalidate the link.")] = False,
    data: Data = None,
) -> None:
    """Print a read-only link to the running server, or revoke it."""
    from ppo_server.cli import sharing

    (sharing.revoke_link if revoke else sharing.print_link)(data)


@app.command()
def backup(
    destination: Annotated[Path, Argument(
        metavar="DESTINATION", help="A new .sqlite file, or a directory for --data to open.")],
    data: Data = None,
) -> None:
    """Copy every run, whether or not a server is running."""
    from ppo_server.cli.backup import write_backup

    write_backup(data, destination)


@app.command("import")
def import_logs(
    logdir: Annotated[Path, Argument(
        metavar="LOGDIR", help="A directory with event files at any depth, or one file.")],
    watch: Annotated[bool, Option("--watch", help="Follow the files until Ctrl-C.")] = False,
    project: Project = None,
    assignments: Annotated[list[str] | None, Option(
        "--set", metavar="KEY=VALUE",
        help="A setting that the logs lack, such as env or seed. Repeatable.")] = None,
    data: Data = None,
) -> None:
    """Import TensorBoard logs: SB3's, CleanRL's, rsl_rl's or any others."""
    from ppo_server.cli import log_import
    from ppo_server.cli.assignments import parse_set_options
    from ppo_server.client.log_import import LogImport

    logs = LogImport(logdir, project, parse_set_options(assignments or []))
    (log_import.watch_logs if watch else log_import.import_once)(logs, data)
# fmt: on


def _parse_update(text: str | None) -> int | Literal["best"] | None:
    if text is None:
        return None
    if text.strip().isdecimal():
        return int(text)
    if text.strip().lower() == "best":
        return "best"
    raise BadParameter(f"must be an update's number or best; got {text!r}.", param_hint="--update")


def _reject_other_options(option: str, *others: object) -> None:
    if any(others):
        raise BadParameter("takes its settings from the run, so give no others.", param_hint=option)
