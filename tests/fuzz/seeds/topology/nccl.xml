<system version="1"><cpu numaid="0"><pci busid="b" class="0x060400">
  <pci busid="g0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16"><gpu sm="80"><nvlink target="g1" count="4" tclass="0x030200"/></gpu></pci>
  <pci busid="g1" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16"><gpu sm="80"><nvlink target="g0" count="4" tclass="0x030200"/></gpu></pci>
  <pci busid="n" class="0x020700"><nic><net speed="100000"/></nic></pci>
</pci></cpu></system>
