from http import HTTPStatus

from tidelog.services.gateway.call import Call
from tidelog.services.gateway.problems import Problem
from tidelog.shared.backend import subjects
from tidelog.shared.samples import MAX_BYTES, read_samples


async def publish(call: Call) -> object:
    """The whole body goes on, so that the metrics service counts the bad samples, too."""
    backend, body = call.state.backend, await call.body(MAX_BYTES)
    settings = (await call.state.world()).settings
    good, rejections = read_samples(body, backend.clock(), settings)
    await backend.bus.publish(f"{subjects.SAMPLES}.api", body)
    if rejections and not good:
        raise Problem(
            HTTPStatus.BAD_REQUEST,
            *(
                each.reason if each.index is None else f"sample {each.index}: {each.reason}"
                for each in rejections
            ),
        )
    return {"accepted": len(good), "rejected": rejections}
