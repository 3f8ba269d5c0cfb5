"""The demo's repository, its backlog, and the script that plays every agent."""

FILES = {
    "README.md": "# Shop\n",
    "shop.sh": "price() { echo 21; }\n",
    "check.sh": """\
. ./shop.sh
for test in test_*.sh; do . "./$test" || { echo "$test failed"; exit 1; }; done
""",
    "test_price.sh": '[ "$(price)" = 21 ]\n',
}

BACKLOG = """\
- {key: slogan, task: Add a slogan, priority: 1}
- {key: cart, task: Add a cart}
- {key: receipt, task: Print a receipt, after: cart}
- {key: name, task: Name the shop}
"""

AGENT = """\
case "$OS_SDLC_NODE: $OS_SDLC_TASK" in
review:*) printf 'It does what the task asks.\\nverdict: pass\\n'; exit ;;
resolve:*) echo '# The Corner Shop: always open' > README.md ;;
*slogan)
    grep -q 'Try again' || kill -9 $$
    echo '# Shop: always open' > README.md ;;
*cart)
    echo 'total() { echo $(($(price) * $1)); }' >> shop.sh
    echo '[ "$(total 2)" = 42 ]' > test_cart.sh ;;
*receipt)
    echo 'receipt() { echo "Total: $(total "$1")"; }' >> shop.sh
    echo '[ "$(receipt 2)" = "Total: 42" ]' > test_receipt.sh ;;
*shop) echo '# The Corner Shop' > README.md ;;
esac
printf 'Done.\\nverdict: done\\n'
"""
