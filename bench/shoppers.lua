-- The default workload of apps/online-boutique/locustfile.py for wrk, with its redirects followed.
local products = { "OLJCESPC7Z", "66VCHSJNUP", "1YMWWN1N4O", "L9ECAV7KIM", "2ZYFJ3GM2N",
  "0PUK6V6EV0", "LS4PSXUNUM", "9SIQT8TOJO", "6E92ZMYYFZ" }
local currencies = { "EUR", "USD", "JPY", "GBP", "TRY", "CAD" }
local details = table.concat({ "email=shopper%40example.org", "street_address=1+Sample+Street", "zip_code=10001",
  "city=Sampleton", "state=NY", "country=US", "credit_card_number=4242424242424242",
  "credit_card_expiration_month=6", "credit_card_expiration_year=2090", "credit_card_cvv=321" }, "&")

local visit, currency, started = {}, "USD", os.time()

local function any(list) return list[math.random(#list)] end

local function step(path, form)
  local cookies = ("shop_session-id=bench-%d-%d; shop_currency=%s"):format(started, number, currency)
  local headers = { Cookie = cookies, ["Content-Type"] = form and "application/x-www-form-urlencoded" }
  table.insert(visit, wrk.format(form and "POST" or "GET", path, headers, form))
end

local function add()
  local product = any(products)
  step("/product/" .. product)
  step("/cart", ("product_id=%s&quantity=%d"):format(product, math.random(10)))
  step("/cart")
end

local weighted = {
  { 1, function() step("/") end },
  { 2, function()
    currency = any(currencies)
    step("/setCurrency", "currency_code=" .. currency)
    step("/")
  end },
  { 10, function() step("/product/" .. any(products)) end },
  { 2, add },
  { 3, function() step("/cart") end },
  { 1, function()
    add()
    step("/cart/checkout", details)
  end },
}

local threads = 0
function setup(thread)
  threads = threads + 1
  thread:set("number", threads)
end

-- A whole visit is written out first, so that wrk spends its time on sending.
function init()
  math.randomseed(number)
  local tasks = {}
  for _, entry in ipairs(weighted) do
    for _ = 1, entry[1] do table.insert(tasks, entry[2]) end
  end
  for _ = 1, 500 do any(tasks)() end
end

local sent = 0
function request()
  sent = sent + 1
  return visit[(sent - 1) % #visit + 1]
end

function done(summary, latency)
  local errors = 0
  for _, count in pairs(summary.errors) do errors = errors + count end
  print(('{"rps": %.0f, "p50_ms": %.1f, "p99_ms": %.1f, "errors": %d}'):format(
    summary.requests * 1e6 / summary.duration, latency:percentile(50) / 1000, latency:percentile(99) / 1000, errors))
end
