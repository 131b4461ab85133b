"""Names, ports and addresses. Nothing here opens a socket."""

import random
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import product

import pytest
from pydantic import ValidationError

from procfab.model.contract import Capabilities
from procfab.model.settings import Ceiling
from procfab.rules import hosts
from procfab.rules.ceiling import above_ceiling
from tests.support.settings import settings

NOT_NAMES = [
    *("10.0.0.1", "2130706433", "0x7f000001", "0x7f.1", "127.1", "0177.0.0.1", "[::1]", "::1", "[::ffff:10.0.0.1]"),
    *("", ".", "a..b", ".a", "-a.b", "a-.b", "a b", "a_b", "a@b", "a/b", "a\n", "a%00.b", "ä.b", "\u212a.b", "*"),
    *("a.*.b", "*a.b", "http://a", "a" * 64 + ".b", "a." * 130 + "b"),
]


def test_only_a_name_and_a_port_is_a_destination_or_a_host():
    for target in [*(f"{name}:80" for name in NOT_NAMES), "a:0", "a:65536", "a:080", "a:", "a:80\n", "a:http"]:
        assert hosts.destination(target) is None, target
        with pytest.raises(ValidationError):
            Capabilities(hosts=[target])
    assert hosts.destination("*.a.b:80") is None
    assert hosts.destination("Git.1.Example.COM.:65535") == ("git.1.example.com", 65535)


@pytest.mark.parametrize(
    ("host", "admitted", "refused"),
    [
        ("a.com", "a.com:80 a.com:443 A.com.:80", "a.com:22 b.a.com:80 ba.com:80 a.com.org:80 com:80"),
        ("a.com:8443", "a.com:8443", "a.com:443 a.com:80"),
        ("*.a.com", "b.a.com:443 c.b.a.com:80", "a.com:443 ba.com:443 b.a.com:8080 b.a.com.org:443"),
    ],
)
def test_what_a_host_admits(host, admitted, refused):
    targets = f"{admitted} {refused}".split()
    assert [target for target in targets if hosts.admits([host], hosts.destination(target))] == admitted.split()


def test_a_host_is_within_a_ceiling_just_if_that_admits_all_that_it_does():
    def names(labels, depth):
        return [".".join(parts) for length in range(1, depth + 1) for parts in product(labels, repeat=length)]

    patterns = ["".join(parts) for parts in product(("", "*."), names("ab", 2), ("", ":80", ":443", ":22"))]
    world = [hosts.Destination(*each) for each in product(names("abz", 3), (80, 443, 22))]
    opened = {pattern: {each for each in world if hosts.admits([pattern], each)} for pattern in patterns}
    chance = random.Random(1)
    for _ in range(2000):
        host, ceiling = chance.choice(patterns), chance.sample(patterns, chance.randrange(8))
        assert hosts.is_within(host, ceiling) == (opened[host] <= set().union(*map(opened.get, ceiling)))


SPECIAL = """0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.100.100.200 100.127.255.255 127.0.0.1 127.255.0.1 168.63.129.16
169.254.169.254 172.16.0.0 172.31.255.255 192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 198.51.100.1 203.0.113.1
224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::10.0.0.1 ::8.8.8.8 ::ffff:0:8.8.8.8 ::ffff:127.0.0.1 ::ffff:a9fe:a9fe
64:ff9b::10.0.0.1 64:ff9b:1::8.8.8.8 100::1 2001::1 2001:db8::1 2002:7f00:1:: 3fff::1 fc00::1 fd00:ec2::254 fe80::1
fe80::1%eth0 fec0::1 ff02::1"""
PUBLIC = "9.255.255.255 11.0.0.0 100.128.0.0 172.32.0.0 223.255.255.255 ::ffff:11.0.0.1 64:ff9b::11.0.0.1 2600::1"


def test_only_public_addresses_are_open():
    assert [each for each in f"{SPECIAL} {PUBLIC}".split() if hosts.is_open(ip_address(each), [])] == PUBLIC.split()


def test_a_listed_range_opens_itself_and_no_more():
    def opened(*ranges):
        return [each for each in SPECIAL.split() if hosts.is_open(ip_address(each), ranges)]

    assert opened("10.0.0.0/24", "fc00::/8") == ["10.0.0.1", "64:ff9b::10.0.0.1", "fc00::1"]
    assert "::ffff:127.0.0.1" not in opened("::/0")


def test_no_form_of_an_address_is_more_open_than_the_address_or_than_python_finds_it():
    chance = random.Random(1)
    for _ in range(3000):
        address = IPv4Address(chance.getrandbits(32))
        is_open = hosts.is_open(address, [])
        assert not is_open or (address.is_global and not address.is_multicast)
        assert {hosts.is_open(IPv6Address(f"{prefix}{address}"), []) for prefix in ("::ffff:", "64:ff9b::")} == {
            is_open
        }


def test_the_ceiling_of_a_namespace_adds_to_everyones():
    ceiling = {"hosts": ["a.com"], "namespaces": {"web": {"hosts": ["*.b.com"], "hostRanges": ["10.0.0.0/8"]}}}
    installed, asked = settings(ceiling=ceiling), Capabilities(hosts=["a.com:443", "x.b.com"])

    assert above_ceiling("c", "web", asked, installed) is None
    excess = above_ceiling("c", "shop", asked, installed)
    assert excess.reason == "AboveCeiling" and 'reach the host "x.b.com"' in excess.message
    assert [installed.ceiling.host_ranges_for(each) for each in ("web", "shop")] == [["10.0.0.0/8"], []]
    off = above_ceiling("c", "web", asked, settings(ceiling=ceiling, network={"enabled": False}))
    assert off.reason == "NetworkPoliciesOff" and "capabilities.hosts" in off.message


@pytest.mark.parametrize("cidr", ["10.0.0.1/8", "10.0.0.1", "::ffff:10.0.0.0/104", "private"])
def test_a_bad_range_is_refused(cidr):
    with pytest.raises(ValidationError, match="hostRanges"):
        Ceiling.model_validate({"hostRanges": [cidr]})
