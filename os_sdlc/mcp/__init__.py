"""The MCP server: the Client's methods as tools, over stdio."""
