"""Attention, and the encoder layer that `nn.TransformerEncoderLayer` runs as one op."""

from pengdnn.bridges.torch.translate.ops.call import Call, Translator
from pengdnn.bridges.torch.translate.ops.layers import linear
from pengdnn.bridges.translation import axis_in, registrar
from pengdnn.ir import Unsupported, Value
from pengdnn.ir.composites.attention import attention, safe_softmax
from pengdnn.ir.ops.norms import layer_norm
from pengdnn.jit.dtypes import DType

OPS: dict[str, Translator] = {}
translates = registrar(OPS)

_KEY_PADDING = 1


@translates("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    call: Call,
    queries: Value,
    keys: Value,
    values: Value,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Value:
    if dropout or not queries.shape[:-2] == keys.shape[:-2] == values.shape[:-2]:
        raise Unsupported("it has dropout, or shares keys among heads or sequences")
    bias = attn_mask and call.operand(attn_mask)
    return attention(call.build, queries, keys, values, scale=scale, bias=bias, is_causal=is_causal)


@translates("_safe_softmax")
def _safe_softmax(call: Call, x: Value, dim: int, dtype: object = None) -> Value:
    return safe_softmax(call.build, call.operand(x), axis_in(dim, x.rank))


@translates("_transformer_encoder_layer_fwd")
def _encoder_layer(
    call: Call,
    x: Value,
    width: int,
    heads: int,
    qkv_weights: Value,
    qkv_bias: Value,
    out_weights: Value,
    out_bias: Value,
    uses_gelu: bool,
    norms_first: bool,
    eps: float,
    scale_1: Value,
    shift_1: Value,
    scale_2: Value,
    shift_2: Value,
    up_weights: Value,
    up_bias: Value,
    down_weights: Value,
    down_bias: Value,
    mask: Value | None = None,
    mask_type: int | None = None,
) -> Value:
    build = call.build
    if mask and mask.rank == 2 and mask_type == _KEY_PADDING:
        mask = build.reshape(mask, (mask.shape[0], 1, 1, mask.shape[1]))

    def attend(x: Value) -> Value:
        qkv = linear(build, x, qkv_weights, qkv_bias)
        parts = (build.slice(qkv, 2, i * width, width) for i in range(3))
        split = (build.reshape(part, (*x.shape[:2], heads, width // heads)) for part in parts)
        queries, keys, values = (build.transpose(part, [0, 2, 1, 3]) for part in split)
        hidden = mask and build.cast(mask, DType.BOOL)  # This op takes any mask as true or false.
        mixed = attention(build, queries, keys, values, hidden=hidden)
        mixed = build.transpose(mixed, [0, 2, 1, 3])
        return linear(build, build.reshape(mixed, x.shape), out_weights, out_bias)

    def feed_forward(x: Value) -> Value:
        hidden = build.apply("gelu" if uses_gelu else "relu", linear(build, x, up_weights, up_bias))
        return linear(build, hidden, down_weights, down_bias)

    for block, scale, shift in (attend, scale_1, shift_1), (feed_forward, scale_2, shift_2):
        if norms_first:
            x = build.apply("add", x, block(layer_norm(build, x, scale, shift, eps)))
        else:
            x = layer_norm(build, build.apply("add", x, block(x)), scale, shift, eps)
    return x
