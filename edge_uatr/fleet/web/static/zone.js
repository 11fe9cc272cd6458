// A page whose address names no time zone opens in the browser's. Dates in an address that names none stay in UTC.
{
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const address = new URL(location);
  if (zone && zone !== "UTC" && !["tz", "from", "to"].some((name) => address.searchParams.get(name))) {
    address.searchParams.set("tz", zone);
    location.replace(address);
  }
}
