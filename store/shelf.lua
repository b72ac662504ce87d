-- Every change to a pool or a quarantine, each one atomic. See shelf.py for the keys.
local BYTES, TOTAL = 'owlstream:bytes-by-shelf', 'owlstream:bytes'
local PARTS = {'record', 'image', 'features', 'thumbnail'}

local function account(shelf, bytes)
  if tonumber(redis.call('ZINCRBY', BYTES, bytes, shelf)) <= 0 then redis.call('ZREM', BYTES, shelf) end
  redis.call('INCRBY', TOTAL, bytes)
end

local function remove(shelf, id)
  local source = redis.call('HGET', shelf .. 'source', id)
  if not source then return end
  local bytes = 0
  for _, part in ipairs(PARTS) do
    bytes = bytes + redis.call('HSTRLEN', shelf .. part, id)
    redis.call('HDEL', shelf .. part, id)
  end
  redis.call('HDEL', shelf .. 'source', id)
  for _, index in ipairs({'time', 'tag', 'interest', 'keep:' .. source, 'latest:' .. source}) do
    redis.call('ZREM', shelf .. index, id)
  end
  if tonumber(redis.call('ZINCRBY', shelf .. 'sizes', -1, source)) <= 0 then redis.call('ZREM', shelf .. 'sizes', source) end
  account(shelf, -bytes)
end

-- The source that holds the most gives way, so that a flooding camera cannot push out a quiet one.
local function evict(shelf)
  local source = redis.call('ZRANGE', shelf .. 'sizes', -1, -1)[1]
  remove(shelf, redis.call('ZRANGE', shelf .. 'keep:' .. source, 0, 0)[1])
  redis.call('INCR', shelf .. 'evictions')
end

local operation, shelf = ARGV[1], ARGV[2]

if operation == 'add' then
  local capacity, budget = tonumber(ARGV[3]), tonumber(ARGV[4])
  if ARGV[5] ~= '0' then redis.call('INCRBY', shelf .. 'evictions', ARGV[5]) end
  for at = 6, #ARGV, 9 do
    local id, source, time, keep, tag = unpack(ARGV, at, at + 4)
    if redis.call('HSETNX', shelf .. 'source', id, source) == 1 then
      local bytes = 0
      for index, part in ipairs(PARTS) do
        redis.call('HSET', shelf .. part, id, ARGV[at + 4 + index])
        bytes = bytes + #ARGV[at + 4 + index]
      end
      redis.call('ZADD', shelf .. 'time', time, id)
      redis.call('ZADD', shelf .. 'latest:' .. source, time, id)
      redis.call('ZADD', shelf .. 'interest', keep, id)
      redis.call('ZADD', shelf .. 'keep:' .. source, keep, id)
      redis.call('ZADD', shelf .. 'tag', tag, id)
      redis.call('ZINCRBY', shelf .. 'sizes', 1, source)
      account(shelf, bytes)
    end
  end
  while redis.call('ZCARD', shelf .. 'time') > capacity do evict(shelf) end
  while tonumber(redis.call('GET', TOTAL) or 0) > budget do evict(redis.call('ZRANGE', BYTES, -1, -1)[1]) end
  local kept = {}
  for at = 6, #ARGV, 9 do kept[#kept + 1] = redis.call('HEXISTS', shelf .. 'source', ARGV[at]) end
  return kept
elseif operation == 'glance' then
  local full = redis.call('ZCARD', shelf .. 'time') >= tonumber(ARGV[3])
  local most = redis.call('ZRANGE', shelf .. 'sizes', -1, -1, 'WITHSCORES')[2]
  local found = {}
  for at = 5, #ARGV do
    local source, least_kept = ARGV[at], '-inf'
    if full and redis.call('ZSCORE', shelf .. 'sizes', source) == most then
      least_kept = redis.call('ZRANGE', shelf .. 'keep:' .. source, 0, 0, 'WITHSCORES')[2]
    end
    found[#found + 1] = {table.concat(redis.call('ZRANGE', shelf .. 'latest:' .. source, -ARGV[4], -1), ' '), least_kept}
  end
  return found
elseif operation == 'remove' then
  for at = 3, #ARGV do remove(shelf, ARGV[at]) end
elseif operation == 'forget' then
  for _, source in ipairs(redis.call('ZRANGE', shelf .. 'sizes', 0, -1)) do
    redis.call('UNLINK', shelf .. 'keep:' .. source, shelf .. 'latest:' .. source)
  end
  for _, key in ipairs({'source', 'time', 'tag', 'interest', 'sizes', 'evictions', unpack(PARTS)}) do
    redis.call('UNLINK', shelf .. key)
  end
  local bytes = redis.call('ZSCORE', BYTES, shelf)
  if bytes then account(shelf, -tonumber(bytes)) end
elseif operation == 'refresh' then
  for at = 4, #ARGV, 2 do
    local id, features = ARGV[at], ARGV[at + 1]
    if redis.call('HEXISTS', shelf .. 'source', id) == 1 then
      account(shelf, #features - redis.call('HSTRLEN', shelf .. 'features', id))
      redis.call('HSET', shelf .. 'features', id, features)
      redis.call('ZADD', shelf .. 'tag', ARGV[3], id)
    end
  end
end
return {}
