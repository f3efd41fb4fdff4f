"""`fedids server`: the coordinator of a real federation."""

from pathlib import Path
from typing import Annotated

import typer

from fedids.base.progress import progress_bars
from fedids_cli import options
from fedids_cli.status import AsJson, has_finished, print_status, traffic

app = typer.Typer(help="Coordinate a federation of sites on other machines.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", readable=False, help="The coordinator's folder.")]
Certificate = Annotated[Path | None, typer.Option(help="Your own certificate and its chain, as PEM.")]
Key = Annotated[Path | None, typer.Option(help="The private key of --certificate, as PEM.")]
Authority = Annotated[Path | None, typer.Option(help="The authority that signed --certificate, as PEM.")]


@app.command()
def init(
    folder: Folder,
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where sites reach this machine.")],
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where to listen, if not on the address's port.")
    ] = None,
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
) -> None:
    """Make the authority, the certificate and the public invite."""
    from fedids_server.folder import OwnCertificate, ServerFolder

    made = ServerFolder.create(folder, address, listen, OwnCertificate.given(certificate, key, authority))
    print(f"Send {folder / 'invite.yaml'} to each partner. Its authority is {made.invite.fingerprint}")


@app.command()
def renew(
    folder: Folder,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A new address.")] = None,
    certificate: Certificate = None,
    key: Key = None,
    authority: Authority = None,
) -> None:
    """Replace the certificate. It is used from the next `server run`."""
    from fedids_server.folder import OwnCertificate, ServerFolder

    server = ServerFolder(folder)
    changed = server.renew(address, OwnCertificate.given(certificate, key, authority))
    print(f"The certificate is valid until {server.expiry:%Y-%m-%d}. Restart `server run` to use it.")
    print(f"Every site needs the new {folder / 'invite.yaml'}." if changed else "Sites need do nothing.")


@app.command()
def admit(
    folder: Folder,
    public_key: Annotated[Path, typer.Argument(metavar="NAME.pub", help="The site's public key.")],
) -> None:
    """Let a site connect, even while a run is going."""
    from fedids.federation.keys import PublicKey
    from fedids_server.folder import ServerFolder

    server, site = ServerFolder(folder), PublicKey.read(public_key)
    server.admissions.admit(site)
    print(f"Admitted {site.name}, whose key is {site.fingerprint}")


@app.command()
def revoke(folder: Folder, name: Annotated[str, typer.Argument(help="The site's name.")]) -> None:
    """Shut a site out, even while a run is going."""
    from fedids_server.folder import ServerFolder

    ServerFolder(folder).admissions.revoke(name)
    print(f"Revoked {name}.")


@app.command()
def run(
    folder: Folder,
    config: options.Config = None,
    test: options.Test = None,
    model: options.Model = None,
    schema: options.Schema = None,
    label: options.Label = None,
    drop: options.Drop = None,
    binary: options.Binary = None,
    time_format: options.TimeFormat = None,
    strategy: options.Strategy = None,
    rounds: options.Rounds = None,
    participation: options.Participation = None,
    init: options.Init = None,
    epsilon: options.Epsilon = None,
    delta: options.Delta = None,
    secure_aggregation: options.SecureAggregation = None,
    quorum: Annotated[
        int | None, typer.Option(metavar="N", help="Sites that a round needs. [default: over half]")
    ] = None,
    wait: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="How long a quorum waits for the rest to connect. [default: 60]"),
    ] = None,
    round_timeout: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", help="When a round goes on without slow sites. [default: 60]"),
    ] = None,
    restart: Annotated[
        bool, typer.Option("--restart", help="Discard an unfinished run. Privacy that it spent stays spent.")
    ] = False,
    once: options.Once = False,
    seed: options.Seed = None,
    device: options.Device = None,
    out: options.Out = None,
) -> None:
    """Train with the admitted sites, or resume an unfinished run."""
    given = {name: value for name, value in locals().items() if name not in ("folder", "config", "restart", "once")}
    from fedids.federation.folders import running_in
    from fedids_server.folder import ServerFolder
    from fedids_server.listener import Port
    from fedids_server.settings import CoordinatorSettings

    server, settings = ServerFolder(folder), CoordinatorSettings.load(config, given)
    if once and has_finished(folder):
        return
    with running_in(folder):
        port = Port(server)

        from fedids_cli import printing
        from fedids_server.service import Service

        service = Service(server, settings, restart=restart)
        with progress_bars() as bars:
            saved = service.run(port, bars)
    printing.print_results(saved.results, saved.written_to)
    for peer in service.status().peers:
        print(f"{peer.name}: {traffic(peer)}")


@app.command(short_help="Write the app for Flower's own SuperLink and SuperNodes.")
def flower_app(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new folder.")]) -> None:
    """Write the folder that `flwr run` takes, to train on Flower's own SuperLink and SuperNodes."""
    from fedids_server.flower_app import write_app

    write_app(folder)
    print(f"""Start it with: flwr run {folder} CONNECTION --stream --run-config 'sites=N out="FOLDER"'""")
    print("Always name the CONNECTION to your SuperLink. Without one, Flower may start a simulation on Ray.")


@app.command()
def status(folder: Folder, as_json: AsJson = False) -> None:
    """Show who is connected, the round and the last error."""
    from fedids.federation.status import read_status
    from fedids_server.folder import ServerFolder

    server = ServerFolder(folder)
    facts = {
        "address": server.invite.address,
        "authority": server.invite.fingerprint,
        "certificate": f"valid until {server.expiry:%Y-%m-%d}",
    }
    print_status(read_status(folder, server.admissions.names()), facts, as_json)
