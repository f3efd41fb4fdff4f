"""`fedids client`: one site of a real federation."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from fedids.errors import UserError
from fedids_cli import options
from fedids_cli.status import AsJson, print_status, traffic

app = typer.Typer(help="Take part in a federation as a site.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="The site's folder.")]


@app.command()
def init(
    folder: Folder,
    name: Annotated[str, typer.Option(help="What the coordinator will call this site.")],
    invite: Annotated[Path, typer.Option(help="The coordinator's invite.yaml.")],
    data: Annotated[list[Path], typer.Option(help="Labelled flows. May be repeated.")],
    epsilon_limit: Annotated[
        float | None, typer.Option(metavar="E", help="The most privacy that this site will ever spend.")
    ] = None,
    no_dp: Annotated[bool, typer.Option("--no-dp", help="Allow training without differential privacy.")] = False,
    min_partners: Annotated[
        int, typer.Option(metavar="N", help="Demand secure aggregation, with at least this many trusted partners.")
    ] = 0,
    schema: options.Schema = None,
    assume_benign: options.AssumeBenign = None,
) -> None:
    """Make the site's settings and its key."""
    from fedids_client.folder import SiteFolder

    if no_dp == (epsilon_limit is not None):
        raise UserError("Choose this site's privacy: give either --epsilon-limit E or --no-dp.")
    privacy = {"epsilon_limit": epsilon_limit, "min_partners": min_partners, "share_counts": no_dp and not min_partners}
    reading = {"schema": schema, "assume_benign": bool(assume_benign)}
    site = SiteFolder.create(folder, invite, data, name=name, reading=reading, **privacy)
    print(f"Send {folder / f'{name}.pub'} to the coordinator. Its key is {site.public_key.fingerprint}")
    print(f"The invite is for {site.invite.address}. Its authority is {site.invite.fingerprint}")


@app.command()
def trust(
    folder: Folder,
    public_key: Annotated[Path, typer.Argument(metavar="NAME.pub", help="From that partner, never the coordinator.")],
) -> None:
    """Pin a partner's key, for secure aggregation."""
    from fedids.keys import PublicKey
    from fedids_client.folder import SiteFolder

    partner = PublicKey.read(public_key)
    SiteFolder(folder).trust(partner)
    print(f"Trusting {partner.name}, whose key is {partner.fingerprint}")


@app.command(short_help="Train with the federation until its run ends.")
def run(
    folder: Folder,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option(help="Where to train.")] = "auto",
) -> None:
    """Connect, train until the run ends, and leave its model and a local report in DIR."""
    from fedids_client.folder import SiteFolder
    from fedids_client.run import SiteRun

    connection = SiteRun(SiteFolder(folder))
    site = connection.run(device)

    from fedids_cli import printing
    from fedids_sim.real_runs import site_outcome
    from fedids_sim.results import save

    outcome = site_outcome(site)
    save(outcome, folder)
    printing.print_results(outcome.results, folder)
    print(traffic(connection.status().peers[0]))


@app.command(short_help="Show the connection, the round and the privacy left.")
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show whether the site is connected, the round, the last error and the privacy that is left."""
    from fedids.status import read_status
    from fedids_client.folder import SiteFolder

    site = SiteFolder(folder)
    facts = {
        "site": site.settings.name,
        "key": site.public_key.fingerprint,
        "address": site.invite.address,
        "authority": site.invite.fingerprint,
        "trusts": ", ".join(sorted(site.trusted())) or "nobody",
        "privacy": "none: its updates have no noise",
    }
    privacy = None
    if site.ledger:
        book = site.ledger.read()
        left = 1 - book.used
        privacy = {"epsilon_limit": book.epsilon, "delta": book.delta, "epsilon_spent": book.spent, "share_left": left}
        facts["privacy"] = (
            f"ε={book.spent:.3g} spent of {book.epsilon:g} at δ={book.delta:g}; {left:.1%} of the budget left"
        )
    print_status(read_status(folder, ["coordinator"]), facts, as_json, privacy=privacy)
