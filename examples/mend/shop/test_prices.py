import unittest

from prices import total


class Totals(unittest.TestCase):
    def test_a_discount_is_in_percent(self):
        self.assertEqual(total([1500, 500], discount=10), 1800)
