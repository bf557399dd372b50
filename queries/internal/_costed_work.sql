-- One row is a compute kernel, or an op in a trace without a device. A call of an op has the id of
-- its first row, and only that row has the columns after `cost_id`.
--
-- @uses _slice_name, _torch_op, _device_event, ml_shape, _xla_compute, _xla_op_cost
-- @args Input Dims, Input dims, Input type, Input Strides, Concrete Inputs
-- @rows costs.costed_work
CREATE TABLE _costed_work (
  id INTEGER PRIMARY KEY,
  cost_id INTEGER,
  name TEXT,
  shapes TEXT,
  device INTEGER,
  step_id INTEGER,
  dur INTEGER,
  flops REAL,
  bytes INTEGER,
  dtype TEXT,
  is_matrix INTEGER,
  masked_flops REAL,
  is_recorded INTEGER,
  peak_flops_per_s REAL,
  bound TEXT
);
