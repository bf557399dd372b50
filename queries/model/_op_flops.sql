-- FLOPs of the ops that have a formula, from their shapes. A multiply-add is two. Only ops that do
-- not call each other are listed, so nothing counts twice.
CREATE PERFETTO MACRO _concrete(set_id Expr, position Expr) RETURNS Expr AS
coalesce(
  extract_arg($set_id, 'args.Concrete Inputs[' || $position || ']'),
  extract_arg($set_id, 'debug.Concrete Inputs[' || $position || ']')
);

-- An item of a list argument such as "[2, 2]". A list of one stands for every axis.
CREATE PERFETTO MACRO _setting(list Expr, axis Expr) RETURNS Expr AS
iif(json_valid($list), coalesce(json_extract($list, '$[' || $axis || ']'), json_extract($list, '$[0]')), NULL);

-- A convolution's output length along one spatial axis; 1 if there is no such axis.
CREATE PERFETTO MACRO _conv_length(axis Expr, path Expr) RETURNS Expr AS
iif(
  _dim!(args, '[1]' || $path) IS NULL,
  1,
  (
    _dim!(args, '[0]' || $path) + 2 * _setting!(padding, $axis)
    - _setting!(dilation, $axis) * (_dim!(args, '[1]' || $path) - 1) - 1
  ) / _setting!(stride, $axis) + 1
);

CREATE PERFETTO MACRO _spatial(input Expr) RETURNS Expr AS
coalesce(_dim!(args, $input || '[2]'), 1) * coalesce(_dim!(args, $input || '[3]'), 1)
* coalesce(_dim!(args, $input || '[4]'), 1);

CREATE PERFETTO MACRO _elements(input Expr) RETURNS Expr AS
1.0 * _dim!(args, $input || '[0]') * _dim!(args, $input || '[1]') * _spatial!($input);

CREATE TABLE _op_flops (name TEXT, args INTEGER, flops REAL, PRIMARY KEY (args, name));

INSERT INTO _op_flops
WITH
  call AS MATERIALIZED (
    SELECT DISTINCT name, arg_set_id AS args
    FROM _op
    WHERE arg_set_id IS NOT NULL AND name IN (
      'aten::mm', 'aten::addmm', 'aten::bmm', 'aten::baddbmm', 'aten::_scaled_mm',
      'aten::convolution', 'aten::convolution_backward',
      'aten::_scaled_dot_product_flash_attention',
      'aten::_scaled_dot_product_flash_attention_backward',
      'aten::_scaled_dot_product_flash_attention_for_cpu',
      'aten::_scaled_dot_product_flash_attention_for_cpu_backward',
      'aten::_scaled_dot_product_efficient_attention',
      'aten::_scaled_dot_product_efficient_attention_backward',
      'aten::_scaled_dot_product_cudnn_attention',
      'aten::_scaled_dot_product_cudnn_attention_backward'
    )
  ),
  with_settings AS (
    SELECT *, _concrete!(args, 3) AS stride, _concrete!(args, 4) AS padding, _concrete!(args, 5) AS dilation
    FROM call
  )
SELECT
  name,
  args,
  CASE
    WHEN name IN ('aten::mm', 'aten::_scaled_mm')
      THEN 2.0 * _dim!(args, '[0][0]') * _dim!(args, '[0][1]') * _dim!(args, '[1][1]')
    WHEN name = 'aten::addmm'
      THEN (2.0 * _dim!(args, '[1][1]') + 1) * _dim!(args, '[1][0]') * _dim!(args, '[2][1]')
    WHEN name = 'aten::bmm'
      THEN 2 * _elements!('[0]') * _dim!(args, '[1][2]')
    WHEN name = 'aten::baddbmm'
      THEN (2.0 * _dim!(args, '[1][2]') + 1) * _dim!(args, '[1][0]') * _dim!(args, '[1][1]') * _dim!(args, '[2][2]')
    -- Every weight meets every output position; transposed, every input position.
    WHEN name = 'aten::convolution'
      THEN 2 * _elements!('[1]') * _dim!(args, '[0][0]') * iif(
        _concrete!(args, 6) = 'True',
        _spatial!('[0]'),
        _conv_length!(0, '[2]') * _conv_length!(1, '[3]') * _conv_length!(2, '[4]')
      )
    -- As much again for each of the input's and the weight's gradients that is asked for.
    WHEN name = 'aten::convolution_backward'
      THEN 2 * _elements!('[2]') * _dim!(args, '[0][0]')
        * iif(_concrete!(args, 7) = 'True', _spatial!('[1]'), _spatial!('[0]'))
        * ((nullif(_concrete!(args, 10), '') GLOB '[[]True*') + (_concrete!(args, 10) GLOB '[[]*, True, *'))
    -- Queries are (batch, heads, length, width). A causal mask is not discounted.
    WHEN name GLOB '*_backward'
      THEN 2.0 * _dim!(args, '[1][0]') * _dim!(args, '[1][1]') * _dim!(args, '[1][2]') * _dim!(args, '[2][2]')
        * (3 * _dim!(args, '[1][3]') + 2 * _dim!(args, '[3][3]'))
    ELSE 2.0 * _dim!(args, '[0][0]') * _dim!(args, '[0][1]') * _dim!(args, '[0][2]') * _dim!(args, '[1][2]')
      * (_dim!(args, '[0][3]') + _dim!(args, '[2][3]'))
  END
FROM with_settings;
