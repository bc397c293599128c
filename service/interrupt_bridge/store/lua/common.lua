-- Helpers that every script begins with.

-- A worker counts as alive for this long after its last sweep.
local HEARTBEAT_MS = 10000

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Lua would print a large number in exponent form.
local function digits(number)
  return string.format('%.0f', number)
end

-- Whether stream id `a` comes before `b`.
local function before(a, b)
  local a_ms, a_n = string.match(a, '(%d+)-(%d+)')
  local b_ms, b_n = string.match(b, '(%d+)-(%d+)')
  if a_ms ~= b_ms then return tonumber(a_ms) < tonumber(b_ms) end
  return tonumber(a_n) < tonumber(b_n)
end

local function as_map(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

-- `unpack` fails near 8,000 values. The step is even, so pairs stay together.
local function call_with_all(command, key, values)
  for i = 1, #values, 2000 do
    redis.call(command, key, unpack(values, i, math.min(i + 1999, #values)))
  end
end

-- Appends each entry in ARGV from `at` on, given as a count and its fields. Returns the last id.
local function append_all(stream, at)
  local id = false
  while ARGV[at] do
    local count = tonumber(ARGV[at])
    id = redis.call('XADD', stream, '*', unpack(ARGV, at + 1, at + count))
    at = at + count + 1
  end
  return id
end

-- Gives `take` each entry's id and fields, until it returns false. True if the range has ended.
-- XRANGE cannot bound bytes, and an entry's size is known only once read, so the steps start small.
local function walk(command, stream, first, last, take)
  local step = 1
  while true do
    local entries = redis.call(command, stream, first, last, 'COUNT', tostring(step))
    for i = 1, #entries do
      if not take(entries[i][1], entries[i][2]) then return false end
    end
    if #entries < step then return true end
    first, step = '(' .. entries[#entries][1], math.min(2 * step, 16)
  end
end

-- What a record of the history counts for. Redis spends about a tenth more than its text.
local function history_size(fields)
  local size = 0
  for i = 2, #fields, 2 do size = size + #fields[i] end
  return math.floor(size * 1.1) + 100
end

-- Appends an entry of store/audit.py. trim_history.lua goes by the size that is counted here.
local function audit_note(audit, meta, note)
  redis.call('XADD', audit, '*', 'entry', note)
  redis.call('HINCRBY', meta, 'audit_bytes', history_size({'entry', note}))
end

-- A runtime's last declaration. Other programs write these, so a broken one counts as none, and
-- one without a lease as offline.
local function declaration_of(connectors, runtime)
  local parsed, connector = pcall(cjson.decode, redis.call('HGET', connectors, runtime) or '')
  if not parsed or type(connector) ~= 'table' then return nil end
  connector['until'] = tonumber(connector['until']) or 0
  if type(connector.commands) ~= 'table' then connector.commands = {} end
  return connector
end

-- Stores a declaration that comes without `until`. cjson would turn its empty lists into objects.
local function declare(connectors, runtime, declaration, lease_end)
  redis.call('HSET', connectors, runtime, '{"until":' .. digits(lease_end) .. ',' .. string.sub(declaration, 2))
end

-- The declaration of the connector that holds a runtime's lease, if one does.
local function lease_holder(connectors, runtime, now)
  local connector = declaration_of(connectors, runtime)
  return connector and connector['until'] > now and connector
end

-- Queues a command, unless no connected connector takes its kind.
local function enqueue(connectors, commands, runtime, kind, command, now)
  local connector = lease_holder(connectors, runtime, now)
  for _, supported in ipairs(connector and connector.commands or {}) do
    if supported == kind then
      -- A command is void after a minute. The limit only clears up after a dead connector.
      return redis.call('XADD', commands, 'MINID', digits(now - 3600000), '*', 'command', command)
    end
  end
end

-- An error for a key that exists with another type than `types` gives for it.
local function wrong_type(types)
  for key, wanted in pairs(types) do
    local actual = redis.call('TYPE', key).ok
    if actual ~= wanted and actual ~= 'none' then
      return redis.error_reply('WRONGTYPE key ' .. key .. ' is a ' .. actual .. ', not a ' .. wanted)
    end
  end
end

-- An error for the first of these commands that the ACL forbids.
local function forbidden(commands)
  for _, command in ipairs(commands) do
    if not redis.acl_check_cmd(unpack(command)) then
      return redis.error_reply('NOPERM this user may not run ' .. command[1])
    end
  end
end
