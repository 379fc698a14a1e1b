#!lua
-- Change the catalogue. Each item that really changes gets the next version, by which replicas find it.
-- ARGV: (item, attribute, value as JSON) for each value.
local meta, catalogue, versions = unpack(KEYS)

for i = 1, #ARGV, 3 do
  local item, attribute, value = ARGV[i], ARGV[i + 1], ARGV[i + 2]
  local field = attribute .. ':' .. item
  if redis.call('HGET', catalogue, field) ~= value then
    local version = redis.call('HINCRBY', meta, 'catalogue', 1)
    redis.call('HSET', catalogue, field, value)
    redis.call('ZADD', versions, version, item)
    if attribute == 'available' and value == 'false' then
      redis.call('HSET', meta, 'hidden', version)
    end
  end
end
