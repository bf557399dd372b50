-- Allocations (bytes > 0) and frees, with the allocator's total after each.
CREATE TABLE _memory_event AS
WITH
  event AS MATERIALIZED (
    SELECT
      id,
      ts,
      parent_id,
      coalesce(
        _arg!(arg_set_id, 'allocator_name'),
        CASE _arg!(arg_set_id, 'Device Type')
          WHEN 0 THEN 'cpu'
          WHEN 1 THEN 'cuda:' || _arg!(arg_set_id, 'Device Id')
        END,
        'device:' || coalesce(_arg!(arg_set_id, 'Device Id'), _arg!(arg_set_id, 'index_on_host'), '?')
      ) AS device,
      coalesce(
        _arg!(arg_set_id, 'Bytes'),
        _arg!(arg_set_id, 'allocation_bytes') * iif(name = 'MemoryAllocation', 1, -1)
      ) AS bytes,
      coalesce(_arg!(arg_set_id, 'Total Allocated'), _arg!(arg_set_id, 'bytes_allocated')) AS allocated,
      nullif(coalesce(_arg!(arg_set_id, 'Total Reserved'), _arg!(arg_set_id, 'bytes_reserved')), 0) AS reserved
    FROM slice
    WHERE name IN ('[memory]', 'MemoryAllocation', 'MemoryDeallocation')
  )
SELECT
  id,
  ts,
  parent_id,
  device,
  -- A TPU's frees give only the total.
  coalesce(bytes, allocated - lag(allocated) OVER timeline) AS bytes,
  -- Old versions of PyTorch give no total.
  coalesce(allocated, sum(bytes) OVER timeline) AS allocated,
  reserved
FROM event
WINDOW timeline AS (PARTITION BY device ORDER BY ts, id);
