-- One row is a collective: its kernel, or the host's op where there is none, as with gloo.
--
-- @column id: The `slice` id.
-- @column name: The kernel's or the op's name.
-- @column ts: Start, in ns.
-- @column dur: Length, in ns. It includes the wait for the last rank to arrive.
-- @column step: The step that launched it.
-- @column bytes: The larger of its input and output. NULL if not recorded.
-- @column dtype: As the producer spells it.
-- @column group_name: The process group.
-- @column collective: `all_reduce`, `all_gather`, `reduce_scatter`, `all_to_all`, `broadcast`,
--   `send_recv`, `barrier` or `other`.
-- @column group_size: The ranks in the group.
-- @column group_ranks: Those ranks, as text.
-- @column seq: The group's sequence number, where recorded.
-- @column device: NULL on the host.
-- @column step_id: Its step's row in `ml_step`.
CREATE TABLE ml_collective AS
WITH
  -- PyTorch describes a collective on its kernel, or else on the ops around the launch.
  call AS MATERIALIZED (
    SELECT launch_id, held.name, arg_set_id
    FROM _around_launches!(_host_collective) AS held CROSS JOIN slice USING (id)
  ),
  record AS MATERIALIZED (
    SELECT launch_id, arg_set_id
    FROM _around_launches!((SELECT * FROM slice WHERE name = 'record_param_comms')) CROSS JOIN slice USING (id)
  ),
  found AS MATERIALIZED (
    SELECT
      event.id,
      event.name,
      ts,
      dur,
      step_id,
      device,
      call.name AS call_name,
      call.arg_set_id AS call_args,
      event.arg_set_id AS own_args,
      iif(
        _arg!(event.arg_set_id, 'Collective name') IS NULL,
        record.arg_set_id,
        event.arg_set_id
      ) AS args,
      record.arg_set_id AS record_args
    FROM _device_event AS event
    LEFT JOIN call USING (launch_id)
    LEFT JOIN record USING (launch_id)
    WHERE kind = 'communication'
    UNION ALL
    SELECT id, name, ts, dur, _step_at!(host.ts), NULL, name, arg_set_id, arg_set_id, arg_set_id, NULL
    FROM _host_collective AS host
    WHERE NOT has_kernel
  ),
  described AS MATERIALIZED (
    SELECT
      *,
      lower(replace(replace(coalesce(_arg!(args, 'Collective name'), call_name, name), '_', ''), '-', '')) AS word,
      -- XLA: "f32[5,1024]{1,0}".
      _arg!(own_args, 'shape_with_layout') AS layout
    FROM found
  ),
  shaped AS MATERIALIZED (
    SELECT
      *,
      coalesce(
        _arg!(args, 'dtype'),
        replace(_arg!(call_args, 'Input type[0]'), 'c10::', ''),
        iif(layout GLOB '[a-z]*[[]*', substr(layout, 1, instr(layout, '[') - 1), NULL)
      ) AS dtype,
      iif(
        layout GLOB '[a-z]*[[]*',
        substr(layout, instr(layout, '['), instr(layout, ']') - instr(layout, '[') + 1),
        NULL
      ) AS dims
    FROM described
  )
SELECT
  id,
  shaped.name,
  ts,
  dur,
  _step_number!(shaped.step_id) AS step,
  _dtype.bytes * coalesce(
    max(_arg!(args, 'In msg nelems'), _arg!(args, 'Out msg nelems')),
    _dim!(call_args, '[0][0]') * coalesce(_dim!(call_args, '[0][1]'), 1)
      * coalesce(_dim!(call_args, '[0][2]'), 1) * coalesce(_dim!(call_args, '[0][3]'), 1)
      * coalesce(_dim!(call_args, '[0][4]'), 1),
    iif(
      json_valid(dims),
      (SELECT CAST(round(exp(total(ln(value)))) AS INT) * coalesce(min(value > 0), 1) FROM json_each(dims)),
      NULL
    )
  ) AS bytes,
  dtype,
  CAST(_arg!(args, 'Process Group Name') AS TEXT) AS group_name,
  CASE
    WHEN word GLOB '*allreduce*' OR word GLOB '*crossdevicereduce*' THEN 'all_reduce'
    WHEN word GLOB '*allgather*' THEN 'all_gather'
    WHEN word GLOB '*reducescatter*' THEN 'reduce_scatter'
    WHEN word GLOB '*alltoall*' THEN 'all_to_all'
    WHEN word GLOB '*broadcast*' THEN 'broadcast'
    WHEN word GLOB '*send*' OR word GLOB '*recv*' OR word GLOB '*permute*' THEN 'send_recv'
    WHEN word GLOB '*barrier*' THEN 'barrier'
    ELSE 'other'
  END AS collective,
  coalesce(_arg!(args, 'Group size'), (SELECT world_size FROM ml_trace WHERE group_count = 1)) AS group_size,
  _arg!(args, 'Process Group Ranks') AS group_ranks,
  CAST(coalesce(_arg!(own_args, 'Seq'), _arg!(record_args, 'Seq')) AS INT) AS seq,
  device,
  step_id
FROM shaped
LEFT JOIN _dtype ON _dtype.name = lower(dtype)
ORDER BY ts, id;
