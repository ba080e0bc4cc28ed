"""The shop's default workload.

locust -f locustfile.py --host http://localhost:8080 --headless --users 10 --spawn-rate 1
"""

import datetime
import random

from locust import FastHttpUser, events, task
from locust.argument_parser import LocustArgumentParser

PRODUCTS = [
    "OLJCESPC7Z",
    "66VCHSJNUP",
    "1YMWWN1N4O",
    "L9ECAV7KIM",
    "2ZYFJ3GM2N",
    "0PUK6V6EV0",
    "LS4PSXUNUM",
    "9SIQT8TOJO",
    "6E92ZMYYFZ",
]
CURRENCIES = ["EUR", "USD", "JPY", "GBP", "TRY", "CAD"]


@events.init_command_line_parser.add_listener
def add_options(parser: LocustArgumentParser) -> None:
    parser.add_argument(
        "--think-scale", type=float, default=1.0, help="multiplies the wait of 1 to 10 s between tasks"
    )


def visa_number() -> str:
    """A random number that passes the Luhn check. No Visa Electron, which the shop refuses, starts 4111."""
    digits = f"4111{random.randrange(10**11):011}"
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[::2])
    return f"{digits}{-(doubled + sum(map(int, digits[1::2]))) % 10}"


def order_form() -> dict[str, str | int]:
    number = random.randint(1, 9999)
    return {
        "email": f"shopper{number}@example.com",
        "street_address": f"{number} Example Street",
        "zip_code": random.randint(10000, 99999),
        "city": random.choice(["Exampleton", "Sampleville", "Port Placeholder"]),
        "state": random.choice(["CA", "IL", "NY", "ON", "TX"]),
        "country": random.choice(["Canada", "United States"]),
        "credit_card_number": visa_number(),
        "credit_card_expiration_month": random.randint(1, 12),
        "credit_card_expiration_year": datetime.date.today().year + random.randint(1, 71),
        "credit_card_cvv": random.randint(100, 999),
    }


class Shopper(FastHttpUser):
    def wait_time(self) -> float:
        scale: float = self.environment.parsed_options.think_scale
        return random.uniform(1, 10) * scale

    def on_start(self) -> None:
        self.view_home()

    @task(1)
    def view_home(self) -> None:
        self.client.get("/")

    @task(2)
    def set_currency(self) -> None:
        self.client.post("/setCurrency", {"currency_code": random.choice(CURRENCIES)})

    @task(10)
    def view_product(self) -> str:
        product = random.choice(PRODUCTS)
        self.client.get(f"/product/{product}", name="/product/ID")
        return product

    @task(2)
    def add_to_cart(self) -> None:
        self.client.post("/cart", {"product_id": self.view_product(), "quantity": random.randint(1, 10)})

    @task(3)
    def view_cart(self) -> None:
        self.client.get("/cart")

    @task(1)
    def check_out(self) -> None:
        self.add_to_cart()
        self.client.post("/cart/checkout", order_form())
