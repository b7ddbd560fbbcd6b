"""openPMD-api's exceptions."""


class Error(RuntimeError):
    """The base of every error here. openPMD-api raises a bare RuntimeError for many of them."""


class ErrorBackendConfigSchema(Error):
    """The options are wrong."""


class ErrorIllegalInOpenPMDStandard(Error):
    """The series' version of the standard does not allow it."""


class ErrorInternal(Error):
    """Esker never raises it."""


class ErrorNoSuchAttribute(Error):
    """The object lacks the attribute."""


class ErrorOperationUnsupportedInBackend(Error):
    """The format cannot do it, or Esker does not."""


class ErrorWrongAPIUsage(Error):
    """An argument is wrong, or the call is not allowed in this state."""


class ErrorNotFound(Error, IndexError):
    """A file, an iteration, a member or an element is not there."""


class ErrorReadOnly(ErrorWrongAPIUsage, ErrorNoSuchAttribute):
    """The series is open for reading. openPMD-api raises one base or the other."""


_KINDS: dict[str, type[Error]] = {
    "Closed": ErrorWrongAPIUsage,
    "Misuse": ErrorWrongAPIUsage,
    "NotFound": ErrorNotFound,
    "OutOfBounds": ErrorNotFound,
    "ReadOnly": ErrorReadOnly,
    "Unsupported": ErrorOperationUnsupportedInBackend,
    "WrongType": ErrorWrongAPIUsage,
}


def of_kind(kind: str, message: str) -> Error:
    """Called by the native module."""
    return _KINDS.get(kind, Error)(message)
