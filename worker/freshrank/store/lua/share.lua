#!lua
-- Write a worker's changed item rows, each only if nobody else has written it since the worker's place
-- in the feed. Adding up workers' changes instead would overshoot on a hot item and diverge.
-- ARGV: generation, place, positives, shared, then (field, row) for each row. Returns the new entry's id.
local meta, feed, rows = unpack(KEYS)
local generation, place = ARGV[1], ARGV[2]
local FIELD_SIZE = 9

local entries = redis.call('XRANGE', feed, place, '+')
local current, staged = unpack(redis.call('HMGET', meta, 'generation', 'next'))
if (generation ~= current and generation ~= staged) or #entries == 0 or entries[1][1] ~= place then
  return nil
end
local taken = {}
for e = 2, #entries do
  local fields = entries[e][2][2]
  for i = 1, #fields, FIELD_SIZE do
    taken[string.sub(fields, i, i + FIELD_SIZE - 1)] = true
  end
end

local written = {}
for i = 5, #ARGV, 2 do
  if not taken[ARGV[i]] then
    redis.call('HSET', rows, ARGV[i], ARGV[i + 1])
    written[#written + 1] = ARGV[i]
  end
end
return redis.call('XADD', feed, '*', 'fields', table.concat(written), 'positives', ARGV[3], 'shared', ARGV[4])
