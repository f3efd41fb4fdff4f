"""`fedids client`: one site of a real federation."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from fedids.base.errors import UserError
from fedids.base.text import printable
from fedids_cli import options
from fedids_cli.status import AsJson, has_finished, print_status, traffic

if TYPE_CHECKING:
    from fedids.federation.status import ModelStatus

app = typer.Typer(help="Take part in a federation as a site.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="The site's folder.")]


@app.command()
def init(
    folder: Folder,
    name: Annotated[str, typer.Option(help="What the coordinator will call this site.")],
    data: Annotated[list[Path], typer.Option(help="Labelled flows, or any with --assume-benign. May be repeated.")],
    invite: Annotated[
        Path | None, typer.Option(help="The coordinator's invite.yaml. A site on a Flower SuperNode needs none.")
    ] = None,
    epsilon_limit: Annotated[
        float | None, typer.Option(metavar="E", help="The most privacy that any one flow or source-day will spend.")
    ] = None,
    no_dp: Annotated[
        bool, typer.Option("--no-dp", help="Set no limit, and allow runs without differential privacy.")
    ] = False,
    min_partners: Annotated[
        int, typer.Option(metavar="N", help="Demand secure aggregation, with at least this many trusted partners.")
    ] = 0,
    config: options.ReadingConfig = None,
    schema: options.Schema = None,
    label: options.Label = None,
    assume_benign: options.AssumeBenign = None,
    columns: options.Columns = None,
    time_format: options.TimeFormat = None,
) -> None:
    """Make the site's settings and its key."""
    from fedids.flows.config_files import read_options
    from fedids_client.folder import SiteFolder

    if no_dp == (epsilon_limit is not None):
        raise UserError("Choose this site's privacy: give either --epsilon-limit E or --no-dp.")
    terms = {"epsilon_limit": epsilon_limit, "min_partners": min_partners, "share_counts": no_dp and not min_partners}
    given = {"schema": schema, "label": label, "assume_benign": assume_benign}
    reading = read_options(config, given | {"columns": columns, "time_format": time_format})
    site = SiteFolder.create(folder, invite, data, name=name, reading=reading, **terms)
    print(f"Send {folder / f'{name}.pub'} to the coordinator. Its key is {site.public_key.fingerprint}")
    if site.invite:
        print(f"The invite is for {site.invite.address}. Its authority is {site.invite.fingerprint}")
    else:
        print(f"With no invite, it serves only a Flower SuperNode. `client run` needs {folder / 'invite.yaml'}.")
    if (ledger := site.open_ledger()) and (privacy := ledger.summary())["epsilon_spent"]:
        print(f"These flows have been trained on before: {_spending(privacy)}.")


@app.command(short_help="Replace the site's key, and keep all else.")
def rekey(folder: Folder) -> None:
    """Replace the site's key, as after a theft. Its settings, its models and what it has spent all stay."""
    from fedids_client.folder import SiteFolder

    site = SiteFolder.rekey(folder)
    name = site.settings.name
    print(f"The new key is {site.public_key.fingerprint}")
    print(f"Send {folder / f'{name}.pub'} to the coordinator, who must revoke {name} and then admit it.")
    print(f"Each partner that has pinned {name} must remove its trusted/{name}.pub, and trust the new file.")


@app.command()
def trust(
    folder: Folder,
    public_key: Annotated[Path, typer.Argument(metavar="NAME.pub", help="From that partner, never the coordinator.")],
) -> None:
    """Pin a partner's key, for secure aggregation."""
    from fedids.federation.keys import PublicKey
    from fedids_client.folder import SiteFolder

    partner = PublicKey.read(public_key)
    SiteFolder(folder).trust(partner)
    print(f"Trusting {partner.name}, whose key is {partner.fingerprint}")


@app.command(short_help="Train with the federation until its run ends.")
def run(
    folder: Folder,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="Where to train. Private runs use the CPU.")
    ] = "auto",
    once: options.Once = False,
    stay: Annotated[
        bool, typer.Option("--stay", help="Take part in one run after another, reading the flows anew for each.")
    ] = False,
) -> None:
    """Connect, train until the run ends, and make its model the live one in DIR if it is no worse."""
    from fedids_client.folder import SiteFolder
    from fedids_client.run import SiteRun

    if once and stay:
        raise UserError("--once joins one run and --stay every run: give only one.")
    if stay:
        from fedids_client.standing import StandingSite

        StandingSite(SiteFolder(folder)).stay(device)
    connection = SiteRun(SiteFolder(folder))
    if once and has_finished(folder):
        return
    outcome, decision, written_to = connection.run(device)

    from fedids_cli import printing

    printing.print_results(outcome.results, written_to)
    print(printable(f"The site {'took' if decision.take else 'did not take'} the model, since {decision.reason}."))
    print(f"coordinator: {traffic(connection.status().peers[0])}")


@app.command(short_help="Go back to the model before the live one.")
def rollback(
    folder: Folder, reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for `status`.")] = None
) -> None:
    """Make the model before the live one live again. The site then takes no new model until `client accept`."""
    from fedids_client.folder import SiteFolder

    print(f"The live model is {_described(SiteFolder(folder).live_model.roll_back(reason))}.")
    print("The site still trains, but takes no new model until `fedids client accept`.")


@app.command(short_help="Take the latest model after all, or end a rollback's hold.")
def accept(
    folder: Folder,
    next_run: Annotated[
        bool, typer.Option("--next", help="Keep the live model, and let the next run replace it as usual.")
    ] = False,
) -> None:
    """Make the latest model live, though it was refused or rolled back. Later runs may replace it as usual."""
    from fedids_client.folder import SiteFolder

    live = SiteFolder(folder).live_model
    if next_run:
        live.release()
    else:
        print(f"The live model is {_described(live.accept())}.")
    print("The site takes the next run's model if it is no worse.")


@app.command(short_help="Show the connection, the live model and the privacy left.")
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show whether the site is connected, the round, the live model, the last error and the privacy left."""
    from fedids_client.folder import SiteFolder
    from fedids_client.status import status_of

    site = SiteFolder(folder)
    found, limit = status_of(site), site.settings.epsilon_limit
    no_figures = f"a limit of ε={limit:g}; no figures yet" if limit else "no limit: it adds noise only in a private run"
    facts = {
        "site": site.settings.name,
        "key": site.public_key.fingerprint,
        "address": site.invite.address if site.invite else "none: it has no invite",
        "authority": site.invite.fingerprint if site.invite else "none",
        "trusts": ", ".join(sorted(site.trusted())) or "nobody",
        "privacy": _spending(found.privacy) if found.privacy else no_figures,
        "live model": _described(found.live_model) if found.live_model else "none yet",
    }
    if found.passed_over:
        facts["not taken"] = _described(found.passed_over)
    if found.held:
        facts["held"] = "no run replaces the live model until `fedids client accept`"
    print_status(found, facts, as_json)


def _described(model: "ModelStatus") -> str:
    return printable(f"{model.file}, of {model.time}, since {model.reason}")


def _spending(privacy: dict[str, Any]) -> str:
    unit = privacy.get("unit", "flow")
    text = (
        f"ε={privacy['epsilon_spent']:.3g} spent of {privacy['epsilon_limit']:g} at δ={privacy['delta']:g}"
        f"{'' if unit == 'flow' else f', for a {unit}'}; {privacy['share_left']:.1%} of the budget left"
    )
    unspent, flows = privacy["unspent_flows"], privacy["flows"]
    return f"{text}, and all of it for {unspent:,} new {unit}s of {flows:,}" if 0 < unspent < flows else text
