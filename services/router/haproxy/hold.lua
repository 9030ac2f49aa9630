-- Holds a request until its backend has a server. holding.py has the router's side.

local POLL_MILLISECONDS = 10
local ASK_SECONDS = 0.25

local asked_at, hopeless = {}, {}

local function now()
    local time = core.now()
    return time.sec + time.usec / 1e6
end

-- If the router does not answer, it may be restarting, so the requests wait on.
local function ask(backend, path)
    local socket = core.tcp()
    socket:settimeout(1)
    if socket:connect("unix@" .. path) then
        socket:send(backend .. "\n")
        hopeless[backend] = socket:receive("*l") == "no"
    end
    socket:close()
end

-- A worker that a reload has replaced gets no more servers, and passes the request to the new one.
local function is_replaced(txn)
    local stopping = txn.f:stopping()
    return stopping == true or stopping == 1
end

core.register_action("hold", { "http-req", "tcp-req" }, function(txn, backend, path, seconds)
    local deadline = now() + tonumber(seconds)
    while txn.f:nbsrv(backend) == 0 and now() < deadline and not is_replaced(txn) do
        if math.abs(now() - (asked_at[backend] or 0)) >= ASK_SECONDS then
            asked_at[backend], hopeless[backend] = now(), false
            pcall(ask, backend, path)
        end
        if hopeless[backend] then
            return
        end
        core.msleep(POLL_MILLISECONDS)
    end
end, 3)
