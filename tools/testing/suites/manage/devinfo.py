# SPDX-License-Identifier: GPL-2.0 OR BSD-3-Clause
"""The output of ibv_devinfo for an adapter that does not exist."""
import re


def tabbed(text):
    """The program indents and aligns with tabs."""
    return re.sub(' {2,}', '\t', text)


BRIEF = tabbed('''\
hca_id: {name}
        transport:                      InfiniBand (0)
        fw_ver:                         1.2.3
        node_guid:                      0200:0000:0000:000{number}
        vendor_id:                      {vendor}
        vendor_part_id:                 7
        phys_port_cnt:                  1
''')

LIMITS = tabbed('''\
        max_mr_size:                    0xffffffffffffffff
        max_qp:                         700
        max_qp_wr:                      900
        device_cap_flags:               0x01323000
                                        RC_RNR_NAK_GEN
                                        SRQ_RESIZE
                                        MEM_WINDOW
                                        XRC
                                        MEM_MGT_EXTENSIONS
                                        MEM_WINDOW_TYPE_2B
        max_sge:                        5
        max_sge_rd:                     3
        max_cq:                         800
        max_cqe:                        4095
        max_mr:                         16777216
        max_pd:                         600
        max_qp_rd_atom:                 4
        max_ee_rd_atom:                 0
        max_res_rd_atom:                2800
        max_qp_init_rd_atom:            12
        atomic_cap:                     ATOMIC_HCA (1)
        max_mw:                         50
        max_mcast_grp:                  20
        max_mcast_qp_attach:            7
        max_total_mcast_qp_attach:      140
        max_ah:                         300
        max_srq:                        10
        max_srq_wr:                     200
        max_srq_sge:                    2
        max_pkeys:                      1
        local_ca_ack_delay:             13
''')

# Old releases print none of this.
EXTENDED = tabbed('''\
        general_odp_caps:
                                        ODP_SUPPORT
        rc_odp_caps:
                                        SUPPORT_SEND
        uc_odp_caps:
                                        NO SUPPORT
        core clock not supported
        device_cap_flags_ex:            0x4001323000
        max_rndv_hdr_size:              64
        max_num_tags:                   127
        max_ops:                        32768
        max_sge:                        1
        flags:
                                        IBV_TM_CAP_RC

        maximum available device memory:        4096Bytes

''')

PORT = tabbed('''\
                port:   1
                        state:                  PORT_ACTIVE (4)
                        link_layer:             Ethernet
''')

PORT_LIMITS = tabbed('''\
                        max_msg_sz:             0x100000
                        port_cap_flags:         0x04010000
                        GID[  0]:               fe80::1, RoCE v2
''')

# What the verbose output says, with max_mr capped.
VALUES = dict(
    max_qp=700, max_qp_wr=900, max_sge=5, max_sge_rd=3, max_cq=800, max_cqe=4095,
    max_mr=1048576, max_pd=600, max_qp_rd_atom=4, max_qp_init_rd_atom=12, atomic_cap=1,
    max_mw=50, max_mcast_grp=20, max_mcast_qp_attach=7, max_ah=300, max_srq=10, max_srq_wr=200,
    max_srq_sge=2, ack_delay=13, max_msg_sz=1 << 20, max_dm_size=4096, srq_resize=1, xrc=1,
    mw_type2=1, odp=1, odp_implicit=0, flush=1, atomic_write=0)


def brief(name='acme0', number=1, vendor='0x1234'):
    return BRIEF.format(name=name, number=number, vendor=vendor) + PORT + '\n'


def verbose(name='acme0', number=1, vendor='0x1234', extended=EXTENDED):
    return (BRIEF.format(name=name, number=number, vendor=vendor) + LIMITS + extended + PORT +
            PORT_LIMITS + '\n')
