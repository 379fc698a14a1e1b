#!lua flags=no-writes
-- A step of HSCAN without the values, which the command itself offers only from Redis 7.4.
local hash = unpack(KEYS)
local cursor, count = unpack(ARGV)

local cursor, page = unpack(redis.call('HSCAN', hash, cursor, 'COUNT', count))
local fields = {}
for i = 1, #page, 2 do
  fields[#fields + 1] = page[i]
end
return {cursor, fields}
