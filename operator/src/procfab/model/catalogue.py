"""ModelEndpoint and ToolServer: the cluster administrator's catalogue."""

from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import ConfigDict, Field, field_validator

from procfab.model.fields import DataKey, Model, ObjectName, Positive, PositiveDuration, cel
from procfab.model.money import Usd
from procfab.model.parameters import Parameters

Url = Annotated[str, Field(pattern=r"^https?://[^\s/@?#]+(/[^\s#]*)?$", max_length=2048)]
HeaderName = Annotated[str, Field(pattern=r"^[-A-Za-z0-9_]+$", max_length=128)]
HeaderValue = Annotated[str, Field(pattern=r"^[ -~]*$", max_length=4096)]
Scope = Annotated[str, Field(pattern=r"^[ -~]+$", max_length=512)]


class OAuth(Model):
    token_url: Url = Field(alias="tokenURL")
    """The token endpoint. An `audience` or a `resource` in its query is sent in the form."""
    client_id: str = Field(alias="clientID", min_length=1, max_length=512)
    """The client that the secret belongs to."""
    scopes: list[Scope] = Field([], max_length=64)
    """The scopes to ask for."""


class Credential(Model):
    name: ObjectName
    """A Secret in the operator's namespace."""
    key: DataKey
    """The key within it."""
    header: HeaderName | None = None
    """The header that carries it. Default: `x-api-key` for an Anthropic key, otherwise `Authorization`, as a bearer
    token."""
    oauth: OAuth | None = None
    """Makes the key a client secret, which the gateway exchanges for access tokens by OAuth client credentials."""


class Listing(Model):
    credential: Credential | None = None
    """What the gateway authenticates with. It never reaches a pod."""
    headers: dict[str, HeaderValue] = Field({}, max_length=32)
    """Further headers for every call."""
    ca_bundle: str | None = None
    """PEM certificates to trust instead of the public ones, as they are or in base64."""
    namespaces: list[str] | None = Field(None, max_length=256)
    """The namespaces that may use it, as globs. Default: all."""
    timeout: PositiveDuration = "10m"
    """The longest that one call may take."""

    def is_open_to(self, namespace: str) -> bool:
        return self.namespaces is None or any(fnmatchcase(namespace, glob) for glob in self.namespaces)


class Price(Model):
    input: Usd
    """For input tokens."""
    output: Usd
    """For output tokens, reasoning included."""
    cached_input: Usd | None = None
    """For input tokens read from the provider's cache. Default: `input`."""
    cache_write: Usd | None = None
    """For input tokens written to the provider's cache. Default: 1.25 times `input`."""

    @field_validator("*")
    @classmethod
    def _has_six_places_at_most(cls, amount: Decimal | None) -> Decimal | None:
        if amount is not None and amount != round(amount, 6):
            raise ValueError("a price has at most six decimal places")
        return amount


class ModelEndpointSpec(Listing):
    model_config = ConfigDict(
        json_schema_extra=cel(
            ("self.api == 'OpenAI' || !has(self.dialect) || self.dialect == 'Auto'", "only api: OpenAI has dialects")
        )
    )

    api: Literal["OpenAI", "Anthropic"]
    """The API that it speaks."""
    base_url: Url = Field(alias="baseURL")
    """The API's base URL, as its official SDK takes it."""
    model: str = Field(min_length=1, max_length=256)
    """The provider's name for the model."""
    dialect: Literal["Auto", "Chat", "Responses"] = "Auto"
    """Which of OpenAI's APIs `ctx.chat` and the built-in agent speak. Auto starts with chat completions, and changes
    to Responses when the provider asks for Responses."""
    parameters: Parameters = Field({})
    """Body fields for the calls that do not set them, such as `reasoning_effort`."""
    price: Price | None = None
    """US dollars for a million tokens. A `usd` budget needs it."""
    context_window: int | None = Field(None, ge=1, le=10**9)
    """Tokens that the model can hold. The built-in agent compacts its conversation near this, and a call that sets
    no output limit is given at most half."""
    max_output_tokens: Positive | None = None
    """The most that one call may generate. Default: no cap, and up to 32,000 for a call that sets no limit."""
    pass_through: list[str] = Field([], max_length=64)
    """Request fields, tool types and content types to allow although budgets may miss what they cost."""


class ToolServerSpec(Listing):
    url: Url
    """An MCP server's streamable HTTP address."""
