"""Why a request gets no answer. Every route reports these in the same way."""

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST, INTERNAL_ERROR, INVALID_PARAMETER_VALUE, TEMPORARILY_UNAVAILABLE
from starlette.responses import JSONResponse, PlainTextResponse, Response


class Refusal(Exception):
    """The message gives the cause. The answer has the shape that MLflow's scoring server gives it."""

    code = INVALID_PARAMETER_VALUE

    def response(self) -> Response:
        error = MlflowException(str(self), self.code)
        return Response(error.serialize_as_json(), error.get_http_status_code(), media_type="application/json")


class Malformed(Refusal):
    code = BAD_REQUEST


class Fault(Refusal):
    """The server's own."""

    code = INTERNAL_ERROR


class Busy(Refusal):
    code = TEMPORARILY_UNAVAILABLE

    def response(self) -> Response:
        (response := super().response()).headers["Retry-After"] = "5"
        return response


class WrongType(Refusal):
    def response(self) -> Response:
        return JSONResponse({"message": str(self)}, 415)


class WrongEncoding(Refusal):
    def response(self) -> Response:
        return PlainTextResponse(str(self), 415)
