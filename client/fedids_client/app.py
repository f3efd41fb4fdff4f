"""The one ClientApp, for simulated and real sites alike."""

import logging

from flwr.app import Context, Message
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from fedids.calibration.questions import CalibrationRequest, joined, read_tensors
from fedids.errors import UserError
from fedids.messages import (
    Code,
    Refusal,
    Request,
    TrainRequest,
    pack,
    read_body,
    read_model,
    read_state,
    refuse,
)
from fedids.optimiser import State
from fedids_client.site import Site

log = logging.getLogger(__name__)


def client_app(site: Site) -> ClientApp:
    def errors_as_codes(message: Message, context: Context, handle: ClientAppCallable) -> Message:
        try:
            return handle(message, context)
        except Refusal as refusal:
            log.warning("%s refused a request: %s", site.name, refusal)
            return refuse(message, refusal.code)
        except UserError:  # such as a damaged ledger: it stops the site
            raise
        except Exception as error:  # its text may quote a path or a flow, so it stays here
            log.error("%s failed: %r", site.name, error)
            return refuse(message, Code.FAILED)

    def state_in(message: Message, request: Request, *, moments: bool) -> State:
        return read_state(message, len(site.learner(request.plan.blueprint).weights), moments=moments)

    app = ClientApp(mods=[errors_as_codes])

    @app.query("describe")
    def describe(message: Message, context: Context) -> Message:
        return Message(pack(site.offer()), reply_to=message)

    @app.query("hello")
    def hello(message: Message, context: Context) -> Message:
        request = site.read(message, Request)
        site.approve(request)
        return Message(pack(site.greet(request.plan)), reply_to=message)

    @app.train()
    def train(message: Message, context: Context) -> Message:
        request = site.read(message, TrainRequest)
        site.approve(request)
        start = state_in(message, request, moments=request.plan.training.syncs_moments)
        if not request.plan.training.secure_aggregation:
            update = site.train(request, start)
            return Message(pack(site.receipt(), update), reply_to=message)
        assert site.masks is not None
        masked = site.masks.masked(request, start, lambda: site.train(request, start))
        return Message(pack(site.receipt(), masked=masked), reply_to=message)

    @app.evaluate()
    def evaluate(message: Message, context: Context) -> Message:
        request = read_body(message, Request)
        site.approve(request)
        weights = state_in(message, request, moments=False).weights
        return Message(pack(site.count(request.plan, weights)), reply_to=message)

    @app.query("calibrate")
    def calibrate(message: Message, context: Context) -> Message:
        request = read_body(message, CalibrationRequest)
        if request.plan.training.epsilon:
            raise Refusal(Code.STATISTICS_NOT_SHARED, "this run's privacy does not cover calibration.")
        site.approve(request)
        detector = site.learner(request.plan.blueprint).detector
        given = read_tensors(message, request.shapes(detector))
        detector.load_weights(given["weights"])
        answer = site.respondent().answer(request.question, given, detector)
        vector = joined(answer, request.question.answered(detector))
        if not request.plan.training.secure_aggregation:
            return Message(pack(state=State(vector)), reply_to=message)
        assert site.masks is not None
        masked = site.masks.masked_answer(request, joined(given, request.shapes(detector)), vector)
        return Message(pack(masked=masked), reply_to=message)

    @app.query("finish")
    def finish(message: Message, context: Context) -> Message:
        request = read_body(message, Request)
        site.approve(request)
        site.keep(request.plan, read_model(message))
        return Message(pack(), reply_to=message)

    return app
