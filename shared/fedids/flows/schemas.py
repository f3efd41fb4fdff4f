"""The schemas that fedids knows. Models depend on their order and vocabularies, so neither may change."""

from fedids.flows.behaviour.schema import BEHAVIOUR
from fedids.flows.schema import BENIGN, BINARY_CLASSES, Feature, Kind, Schema

_US = "microseconds"


def _features(names: str, kind: Kind = "amount", unit: str = "") -> list[Feature]:
    return [Feature(name.strip(), kind, unit) for name in names.split(",")]


def _statistics(stem: str, unit: str) -> list[Feature]:
    return _features(f"{stem} Mean, {stem} Std, {stem} Max, {stem} Min", unit=unit)


def _category(name: str, words: str) -> Feature:
    return Feature(name, "category", vocabulary=tuple(words.split()))


def _packet_lengths(way: str) -> list[Feature]:
    stem = f"{way} Packet Length"
    return [
        Feature(f"{stem} Max", "signature", "bytes"),
        *_features(f"{stem} Min, {stem} Mean, {stem} Std", unit="bytes"),
    ]


def _bulks(way: str) -> list[Feature]:
    return [
        Feature(f"{way} Avg Bytes/Bulk", unit="bytes"),
        Feature(f"{way} Avg Packets/Bulk", unit="packets"),
        Feature(f"{way} Avg Bulk Rate", unit="bytes/s"),
    ]


CIC = Schema(
    "cic",
    (
        Feature("Destination Port", "code"),
        Feature("Flow Duration", unit=_US),
        *_features("Total Fwd Packets, Total Backward Packets", unit="packets"),
        *_features("Total Length of Fwd Packets, Total Length of Bwd Packets", "signature", "bytes"),
        *_packet_lengths("Fwd"),
        *_packet_lengths("Bwd"),
        Feature("Flow Bytes/s", unit="bytes/s"),
        Feature("Flow Packets/s", unit="packets/s"),
        *_statistics("Flow IAT", _US),
        Feature("Fwd IAT Total", unit=_US),
        *_statistics("Fwd IAT", _US),
        Feature("Bwd IAT Total", unit=_US),
        *_statistics("Bwd IAT", _US),
        *_features("Fwd PSH Flags, Bwd PSH Flags, Fwd URG Flags, Bwd URG Flags", "share"),
        *_features("Fwd Header Length, Bwd Header Length", "signature", "bytes"),
        *_features("Fwd Packets/s, Bwd Packets/s", unit="packets/s"),
        *_features("Min Packet Length, Max Packet Length", unit="bytes"),
        *_features("Packet Length Mean, Packet Length Std", unit="bytes"),
        Feature("Packet Length Variance", unit="bytes squared"),
        *_features("FIN Flag Count, SYN Flag Count, RST Flag Count, PSH Flag Count", "share"),
        *_features("ACK Flag Count, URG Flag Count, CWE Flag Count, ECE Flag Count", "share"),
        Feature("Down/Up Ratio"),
        *_features("Average Packet Size, Avg Fwd Segment Size, Avg Bwd Segment Size", unit="bytes"),
        *_bulks("Fwd"),
        *_bulks("Bwd"),
        Feature("Subflow Fwd Packets", unit="packets"),
        Feature("Subflow Fwd Bytes", unit="bytes"),
        Feature("Subflow Bwd Packets", unit="packets"),
        Feature("Subflow Bwd Bytes", unit="bytes"),
        *_features("Init_Win_bytes_forward, Init_Win_bytes_backward", "code", "bytes"),
        Feature("act_data_pkt_fwd", unit="packets"),
        Feature("min_seg_size_forward", "signature", "bytes"),
        *_statistics("Active", _US),
        *_statistics("Idle", _US),
    ),
    (
        BENIGN,
        "bot",
        "ddos",
        "dos-goldeneye",
        "dos-hulk",
        "dos-slowhttptest",
        "dos-slowloris",
        "ftp-patator",
        "heartbleed",
        "infiltration",
        "portscan",
        "ssh-patator",
        "web-attack",
    ),
)

REDUNDANT_IN_CIC = (
    # These repeat another column, or follow from others.
    *(f"Subflow {way} {what}" for way in ("Fwd", "Bwd") for what in ("Packets", "Bytes")),
    *(name.format(way) for name in ("Avg {} Segment Size", "{} Packet Length Mean") for way in ("Fwd", "Bwd")),
    *("Average Packet Size", "Packet Length Mean", "Packet Length Variance", "Min Packet Length", "Max Packet Length"),
    *("Fwd Packets/s", "Bwd Packets/s", "Flow IAT Mean", "Fwd IAT Mean", "Bwd IAT Mean", "Down/Up Ratio"),
    # These are 0 in all or nearly all of CIC-IDS2017.
    *(feature.name for way in ("Fwd", "Bwd") for feature in _bulks(way)),
    *("Bwd PSH Flags", "Fwd URG Flags", "Bwd URG Flags", "CWE Flag Count"),
)
"""What new models leave out, which makes them smaller and spares `detect` the parsing. Stored models name these."""

NSL_KDD = Schema(
    "nsl-kdd",
    (
        Feature("duration", unit="seconds"),
        _category("protocol_type", "tcp udp icmp"),
        _category(
            "service",
            """aol auth bgp courier csnet_ns ctf daytime discard domain domain_u echo eco_i ecr_i efs exec
            finger ftp ftp_data gopher harvest hostnames http http_2784 http_443 http_8001 imap4 IRC iso_tsap
            klogin kshell ldap link login mtp name netbios_dgm netbios_ns netbios_ssn netstat nnsp nntp ntp_u
            other pm_dump pop_2 pop_3 printer private red_i remote_job rje shell smtp sql_net ssh sunrpc
            supdup systat telnet tftp_u tim_i time urh_i urp_i uucp uucp_path vmnet whois X11 Z39_50""",
        ),
        _category("flag", "OTH REJ RSTO RSTOS0 RSTR S0 S1 S2 S3 SF SH"),
        # As signatures, these let a model learn each attack's exact size, and miss the types that it never saw.
        *_features("src_bytes, dst_bytes", unit="bytes"),
        Feature("land", "share"),
        *_features("wrong_fragment, urgent, hot, num_failed_logins"),
        Feature("logged_in", "share"),
        Feature("num_compromised"),
        Feature("root_shell", "share"),
        *_features("su_attempted, num_root, num_file_creations, num_shells"),
        *_features("num_access_files, num_outbound_cmds"),
        *_features("is_host_login, is_guest_login", "share"),
        *_features("count, srv_count", unit="connections"),
        *_features("serror_rate, srv_serror_rate, rerror_rate, srv_rerror_rate", "share"),
        *_features("same_srv_rate, diff_srv_rate, srv_diff_host_rate", "share"),
        *_features("dst_host_count, dst_host_srv_count", unit="connections"),
        *_features(
            """dst_host_same_srv_rate, dst_host_diff_srv_rate, dst_host_same_src_port_rate,
            dst_host_srv_diff_host_rate, dst_host_serror_rate, dst_host_srv_serror_rate,
            dst_host_rerror_rate, dst_host_srv_rerror_rate""",
            "share",
        ),
    ),
    (BENIGN, "dos", "probe", "r2l", "u2r"),
)

UNSW_NB15 = Schema(
    "unsw-nb15",
    (
        Feature("dur", unit=_US),
        _category("proto", "tcp udp unas arp ospf sctp any gre rsvp ipv6 icmp igmp"),
        _category("service", "- dns http smtp ftp ftp-data pop3 ssh ssl snmp dhcp radius irc"),
        _category("state", "FIN INT CON REQ ACC RST CLO ECO"),
        *_features("spkts, dpkts", unit="packets"),
        *_features("sbytes, dbytes", "signature", "bytes"),
        Feature("rate", unit="packets/s"),
        *_features("sttl, dttl", "signature", "hops"),
        *_features("sload, dload", unit="bits/s"),
        *_features("sloss, dloss", unit="packets"),
        *_features("sinpkt, dinpkt, sjit, djit", unit=_US),
        *_features("swin, stcpb, dtcpb, dwin"),
        *_features("tcprtt, synack, ackdat", unit=_US),
        *_features("smean, dmean", "signature", "bytes"),
        Feature("trans_depth"),
        Feature("response_body_len", unit="bytes"),
        Feature("ct_srv_src", "signature", "connections"),
        Feature("ct_state_ttl", "signature"),
        *_features("ct_dst_ltm, ct_src_dport_ltm, ct_dst_sport_ltm, ct_dst_src_ltm", "signature", "connections"),
        Feature("is_ftp_login", "share"),
        *_features("ct_ftp_cmd, ct_flw_http_mthd, ct_src_ltm, ct_srv_dst", "signature", "connections"),
        Feature("is_sm_ips_ports", "share"),
    ),
    (
        BENIGN,
        "analysis",
        "backdoor",
        "dos",
        "exploits",
        "fuzzers",
        "generic",
        "reconnaissance",
        "shellcode",
        "worms",
    ),
)

BASIC = Schema(
    "basic",
    (
        Feature("dst_port", "code"),
        Feature("duration_us", unit=_US),
        *_features("fwd_packets, bwd_packets", unit="packets"),
        *_features("fwd_payload_bytes, bwd_payload_bytes", "signature", "bytes"),
    ),
    BINARY_CLASSES,
)

SCHEMAS = {schema.name: schema for schema in (CIC, NSL_KDD, UNSW_NB15, BASIC, BEHAVIOUR)}
