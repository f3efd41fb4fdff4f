"""The one ClientApp, for simulated and real sites alike."""

import logging

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from fedids.base.errors import UserError
from fedids.federation import messages
from fedids.federation.messages import ErrorCode, Refusal, Request, TrainRequest, pack, read_body
from fedids.training.optimiser import State
from fedids_client.site import Site

log = logging.getLogger(__name__)


def client_app(site: Site) -> ClientApp:
    def errors_as_codes(message: Message, context: Context, handle: ClientAppCallable) -> Message:
        site.dismissed = False
        if message.metadata.message_type in (messages.HELLO, messages.TRAIN):
            site.trouble = None
        try:
            return handle(message, context)
        except (UserError, OSError):  # such as a damaged ledger or a full disk: it stops the site
            raise
        except Refusal as error:
            refusal = error
        except Exception as error:  # its text may quote a path or a flow, so it stays here
            refusal = Refusal(ErrorCode.FAILED, f"it failed with {error!r}.")
        if refusal.code != ErrorCode.COUNTS_NOT_SHARED:
            site.trouble = refusal
            log.warning("%s declined a request: %s", site.name, refusal)
        return messages.refuse(message, refusal.code)

    def state_in(message: Message, request: Request, *, moments: bool) -> State:
        return messages.read_state(message, len(site.trainer(request.plan).weights), moments=moments)

    app = ClientApp(mods=[errors_as_codes])

    @app.query("describe")
    def describe(message: Message, context: Context) -> Message:
        return Message(pack(site.offer()), reply_to=message)

    @app.query("hello")
    def hello(message: Message, context: Context) -> Message:
        request = read_body(message, Request)
        site.approve(request)
        return Message(pack(site.greet(request.plan)), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        request = read_body(message, TrainRequest)
        site.approve(request)
        start = state_in(message, request, moments=request.plan.local_rule.syncs_moments)
        if not request.plan.training.secure_aggregation:
            update = site.train(request, start)
            return Message(messages.pack_update(site.receipt(), update, start), reply_to=message)
        assert site.masks is not None
        masked = site.masks.masked(request, start, lambda: site.train(request, start))
        return Message(pack(site.receipt(), masked=masked), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        request = read_body(message, Request)
        site.approve(request)
        weights = state_in(message, request, moments=False).weights
        return Message(pack(site.count(request.plan, weights)), reply_to=message)

    @app.query("finish")
    def finish(message: Message, context: Context) -> Message:
        request = read_body(message, Request)
        site.approve(request)
        return Message(pack(site.keep(request, messages.read_model(message))), reply_to=message)

    @app.query("end")
    def end(message: Message, context: Context) -> Message:
        site.dismissed = True
        return Message(pack(), reply_to=message)

    return app
