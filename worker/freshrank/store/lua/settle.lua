#!lua flags=allow-oom
-- Lists live outside their users' shards, so one may be written from a record that has changed since.
-- That list stays owed, or becomes owed again if it has overwritten a newer one.
-- ARGV: (user, version of the record that the list came from) for each user.
local users, owed = unpack(KEYS)

for i = 1, #ARGV, 2 do
  local current = string.sub(redis.call('HGET', users, ARGV[i]) or '', 1, 8) == ARGV[i + 1]
  redis.call(current and 'SREM' or 'SADD', owed, ARGV[i])
end
